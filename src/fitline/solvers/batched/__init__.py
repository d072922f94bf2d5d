"""Least squares for many fits at once."""
