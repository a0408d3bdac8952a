"""Sends the load. Each kind of job has one file here, and one line in `kinds`."""
