"""Faults on a container. Its engine undoes none of them by itself, so each lasts until the journal's undo runs."""
