"""Reads sources, probes and traces. Each kind of source or probe has one file here, and a line in `kinds`."""
