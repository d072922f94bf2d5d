"""The kinds of expression that a term can be made of, one a file."""
