"""Four specialists turn a feature request into a reviewed test suite."""
