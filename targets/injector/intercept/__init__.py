"""Steers the connections of the programs that the injector starts to links."""
