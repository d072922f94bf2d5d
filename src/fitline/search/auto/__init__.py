"""The search behind `--auto` and the linearity check: which curves, steps, categories and pairs a table needs."""
