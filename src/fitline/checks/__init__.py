"""One assumption a file. Each check returns a finding, which is data."""
