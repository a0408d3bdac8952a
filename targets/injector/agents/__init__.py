"""Understands the calls of agents, to models and to tools, whichever link carries them."""
