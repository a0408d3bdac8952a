"""Finds drill and target files, the built-in ones included, and reads them into the models of `spec`."""
