"""From columns to model terms: learned once as plain data, and replayed for every block."""
