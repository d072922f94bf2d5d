"""Running one step over every part of a table, on threads or on a cluster, and merging what it returns."""
