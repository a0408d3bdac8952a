"""Plumbing on the operating system that several parts share."""
