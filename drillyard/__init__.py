"""Chaos drills as durable Temporal workflows."""
