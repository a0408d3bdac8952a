"""The rules of the judge. Each checker looks at a run's history for one thing, and `registry` lists them."""
