"""A run's evidence, folded into the form that is judged."""
