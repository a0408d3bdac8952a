"""Starts, follows, stops and queries runs, for the command line and for `drillyard.run`."""
