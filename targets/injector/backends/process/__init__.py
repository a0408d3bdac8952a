"""Processes on the injector's own host."""
