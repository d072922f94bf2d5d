"""Where rows come from, and what a cell means."""
