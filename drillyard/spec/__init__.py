"""What users write: drills, targets and suites."""
