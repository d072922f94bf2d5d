"""A fit for each group, or for each window."""
