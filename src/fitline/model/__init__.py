"""A fitted model as data: its result, its file, and its use on new rows."""
