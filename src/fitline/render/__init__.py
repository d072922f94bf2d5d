"""A result as terminal text, plots and HTML."""
