"""One module for each command or small group of them. `main.py` lists them.

A command imports its work inside its function, so that `--help` stays fast.
"""
