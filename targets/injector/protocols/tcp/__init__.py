"""Plain bytes."""
