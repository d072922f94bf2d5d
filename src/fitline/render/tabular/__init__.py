"""Tables of results, as frames and as text."""
