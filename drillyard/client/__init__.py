"""Starts, follows, stops and queries runs, for the command line and for `drillyard.run`.

Functions here return data and print nothing. One that has progress to tell takes a `notify` callback or a view.
Only `api.py`, which is `drillyard.run`, writes to stderr.
"""
