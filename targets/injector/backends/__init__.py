"""The ways in which a target's processes are started, found and signalled."""
