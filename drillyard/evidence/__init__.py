"""Stores evidence: in PostgreSQL while a run is kept, and in bundles when it is exported."""
