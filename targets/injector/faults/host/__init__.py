"""Faults that act on the host. Each writes its undo to the journal first."""
