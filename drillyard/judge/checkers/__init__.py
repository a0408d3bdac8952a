"""The rules of the judge. Each looks at a run's history for one kind of harm."""
