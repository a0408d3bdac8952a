"""Prints what `drillyard.client` returns. What a command was asked for goes to stdout, and the rest to stderr."""
