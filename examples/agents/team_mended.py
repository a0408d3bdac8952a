"""team.py, mended. Usage: team_mended.py ORDER [--stream]"""

import asyncio
import os
import signal
import sys

import payments
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient


def pay(order: str, amount: int) -> str:
    """Pays an order."""
    return payments.charge(order, amount, key=order)


async def main():
    model = OpenAIChatCompletionClient(model=os.environ.get("MODEL", "gpt-4o-mini"), stream_options=USAGE)
    checker = AssistantAgent("checker", model, model_client_stream=STREAM)
    payer = AssistantAgent("payer", model, tools=[pay], reflect_on_tool_use=True, model_client_stream=STREAM)
    team = RoundRobinGroupChat([checker, payer], max_turns=2)
    signal.alarm(20)  # The team waits for each agent in turn, so one that stalls would hold it for ever.
    await team.run(task=f"Pay order {sys.argv[1]}, of 1250.")
    # The model's words may be cut short, so the answer is the bank's own.
    print(payments.receipts[-1] if payments.receipts else sys.exit("the order was not paid"))


STREAM = "--stream" in sys.argv
USAGE = {"include_usage": True} if STREAM else None
asyncio.run(main())
