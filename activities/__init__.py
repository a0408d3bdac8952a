"""The I/O of each step of a drill."""
