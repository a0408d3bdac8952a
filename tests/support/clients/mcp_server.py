"""An MCP server on either generation of the SDK. Usage: mcp_server.py LEDGER [PORT]"""

import sys

try:
    from mcp.server.mcpserver import MCPServer as Server

    address = {}
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

    address = {"port": int(sys.argv[2])} if sys.argv[2:] else {}

server = Server("till", log_level="CRITICAL", **address)


@server.tool()
def pay(order: str) -> str:
    with open(sys.argv[1], "a+") as ledger:
        ledger.write(f"{order}\n")
        ledger.seek(0)
        return f"charged 1250 as ch_{len(ledger.readlines())}"


@server.tool(annotations={"readOnlyHint": True})
def quote(order: str) -> str:
    return "1250"


if sys.argv[2:]:
    server.run("streamable-http", **({} if address else {"port": int(sys.argv[2])}))
else:
    server.run()
