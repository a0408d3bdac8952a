"""The steps of a drill, as Temporal activities. All of a workflow's I/O happens here."""
