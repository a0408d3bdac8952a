"""What can be measured in a phase of a run."""
