"""The choice of solver, degree, penalty and columns, and the look for dependent rows."""
