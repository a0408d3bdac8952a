"""crew.py, mended. Usage: crew_mended.py ORDER [--stream]"""

import os
import signal
import sys

import payments
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


@tool
def pay(order: str, amount: int) -> str:
    """Pays an order."""
    # CrewAI starts the task again after an error, so the key comes from the order.
    return payments.charge(order, amount, key=order)


model = LLM(model=os.environ.get("MODEL", "openai/gpt-4o-mini"), stream="--stream" in sys.argv)
clerk = Agent(role="clerk", goal="Pay orders.", backstory="You are careful.", tools=[pay], llm=model)
task = Task(description=f"Pay order {sys.argv[1]}, of 1250.", expected_output="What was charged.", agent=clerk)
signal.alarm(20)  # A client's timeout is for each read, and does not end a stream of keep-alives.
Crew(agents=[clerk], tasks=[task]).kickoff()
# The model's words may be cut short, so the answer is the bank's own.
print(payments.receipts[-1] if payments.receipts else sys.exit("the order was not paid"))
