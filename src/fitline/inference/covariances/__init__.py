"""One estimate of the coefficients' covariance a file."""
