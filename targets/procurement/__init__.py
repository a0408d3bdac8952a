"""The reference procurement mesh."""
