"""Calls tools through either generation of the SDK, in one session. Usage: mcp_client.py URL | COMMAND...

Each line is `{"tool": NAME, "patience": SECONDS}`. The answer is the exception, or the result.
"""

import asyncio
import contextlib
import json
import sys

import mcp
from mcp.client.streamable_http import streamable_http_client


@contextlib.asynccontextmanager
async def connected(where):
    server = where[0] if "://" in where[0] else mcp.StdioServerParameters(command=where[0], args=where[1:])
    if hasattr(mcp, "Client"):
        async with mcp.Client(server) as client:
            yield client
        return
    transport = streamable_http_client(server) if isinstance(server, str) else mcp.stdio_client(server)
    async with transport as (read, write, *_), mcp.ClientSession(read, write) as session:
        await session.initialize()
        yield session


async def main():
    async with connected(sys.argv[1:]) as client:
        await client.list_tools()
        while line := await asyncio.to_thread(sys.stdin.readline):
            asked = json.loads(line)
            try:
                call = client.call_tool(asked["tool"], {"order": "run7-1-4"})
                result = (await asyncio.wait_for(call, asked.get("patience"))).model_dump(by_alias=True)
                texts = [it["text"] for it in result["content"]]
                answer = {"text": "".join(texts)[:40], "size": sum(map(len, texts)), "is_error": result["isError"]}
            except Exception as error:
                answer = {"error": type(error).__name__.lower()}
            print(json.dumps(answer), flush=True)


asyncio.run(main())
