"""What a report says, worked out from a run's evidence before a format is chosen."""
