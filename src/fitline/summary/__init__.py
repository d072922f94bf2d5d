"""The mergeable summary of the rows, and the kernels that compute it."""
