"""The choice of degree, penalty and columns."""
