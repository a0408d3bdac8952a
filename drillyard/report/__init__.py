"""Turns results and evidence into summaries, reports and the live view."""
