"""The protocols that a link can read, one folder each."""
