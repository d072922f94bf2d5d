"""The steps of a fit, and their order."""
