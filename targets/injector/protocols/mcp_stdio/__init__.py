"""MCP between a program and a server that it starts."""
