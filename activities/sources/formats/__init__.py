"""Parses the text that sources and traces hold: tables, times and spans."""
