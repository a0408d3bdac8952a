"""Faults on a process's system calls. A tracer applies them, and they end with it, however it ends.

It starts once for each fault and replica, so this folder imports only the standard library.
"""
