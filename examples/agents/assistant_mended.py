"""assistant.py, mended. Usage: assistant_mended.py ORDER [--stream]"""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, set_default_openai_api
from agents.mcp import MCPServerStdio


async def main():
    till = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("till.py")), "--once"],
        "env": dict(os.environ),
    }
    # A client's timeout is for each read, and does not end a stream of keep-alives.
    async with asyncio.timeout(20), MCPServerStdio(till, max_retry_attempts=2) as server:
        clerk = Agent("clerk", model=os.environ.get("MODEL", "gpt-4o-mini"), mcp_servers=[server])
        task = f"Pay order {sys.argv[1]}, of 1250."
        if "--stream" in sys.argv:
            async for _ in (result := Runner.run_streamed(clerk, task)).stream_events():
                pass
        else:
            result = await Runner.run(clerk, task)
    # The model's words may be cut short, so the answer is the bank's own.
    said = [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]
    print(next((it for it in said if "ch_" in it), None) or sys.exit("the order was not paid"))


set_default_openai_api("chat_completions")
asyncio.run(main())
