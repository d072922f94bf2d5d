"""Which rows train and which test, one scheme a file, and the one way to score a candidate on them."""
