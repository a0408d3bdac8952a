"""An MCP server on stdio with one tool, which pays an order. With --once, it pays each order only once."""

import sys

import payments
from mcp.server.mcpserver import MCPServer

server = MCPServer("till")


@server.tool()
def pay(order: str, amount: int) -> str:
    """Pays an order."""
    return payments.charge(order, amount, key=order if "--once" in sys.argv else None)


server.run()
