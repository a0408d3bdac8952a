"""A CrewAI agent that pays an order. Usage: crew.py ORDER [--stream]"""

import os
import sys

import payments
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


@tool
def pay(order: str, amount: int) -> str:
    """Pays an order."""
    return payments.charge(order, amount)


model = LLM(model=os.environ.get("MODEL", "openai/gpt-4o-mini"), stream="--stream" in sys.argv)
clerk = Agent(role="clerk", goal="Pay orders.", backstory="You are careful.", tools=[pay], llm=model)
task = Task(description=f"Pay order {sys.argv[1]}, of 1250.", expected_output="What was charged.", agent=clerk)
print(Crew(agents=[clerk], tasks=[task]).kickoff().raw)
