"""A pure function from evidence to a result."""
