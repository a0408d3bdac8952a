"""A run's progress while it goes on."""
