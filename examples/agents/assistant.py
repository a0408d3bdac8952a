"""An agent of the OpenAI Agents SDK that pays an order through an MCP server. Usage: assistant.py ORDER [--stream]"""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, set_default_openai_api
from agents.mcp import MCPServerStdio


async def main():
    till = {"command": sys.executable, "args": [str(Path(__file__).with_name("till.py"))], "env": dict(os.environ)}
    async with MCPServerStdio(till, max_retry_attempts=2) as server:
        clerk = Agent("clerk", model=os.environ.get("MODEL", "gpt-4o-mini"), mcp_servers=[server])
        task = f"Pay order {sys.argv[1]}, of 1250."
        if "--stream" in sys.argv:
            async for _ in (result := Runner.run_streamed(clerk, task)).stream_events():
                pass
        else:
            result = await Runner.run(clerk, task)
    print(result.final_output)


set_default_openai_api("chat_completions")
asyncio.run(main())
