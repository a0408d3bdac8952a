"""Chooses an exploration's next drill from the results of the earlier ones. It does no I/O."""
