"""Confidence bounds, and the compact arrays that they are computed on."""
