"""An AutoGen team: one agent checks an order, and the next pays it. Usage: team.py ORDER [--stream]"""

import asyncio
import os
import sys

import payments
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient


def pay(order: str, amount: int) -> str:
    """Pays an order."""
    return payments.charge(order, amount)


async def main():
    model = OpenAIChatCompletionClient(model=os.environ.get("MODEL", "gpt-4o-mini"), stream_options=USAGE)
    checker = AssistantAgent("checker", model, model_client_stream=STREAM)
    payer = AssistantAgent("payer", model, tools=[pay], reflect_on_tool_use=True, model_client_stream=STREAM)
    team = RoundRobinGroupChat([checker, payer], max_turns=2)
    result = await team.run(task=f"Pay order {sys.argv[1]}, of 1250.")
    print(result.messages[-1].to_text())


STREAM = "--stream" in sys.argv
USAGE = {"include_usage": True} if STREAM else None
asyncio.run(main())
