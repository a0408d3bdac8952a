"""The workflow. It pauses before every specialist, so that each one can run on a worker of its own."""

import os
from functools import cache
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from openai import OpenAI

from review.database import execute, pool


class State(TypedDict, total=False):
    run: str
    feature: str
    requirements: str
    suite: str
    approved: bool


# Made before Celery forks, so that no task pays for loading the client.
completions = OpenAI().chat.completions


def ask(role, text):
    messages = [{"role": "system", "content": role}, {"role": "user", "content": text}]
    reply = completions.create(model=os.environ.get("REVIEW_MODEL", "stand-in"), messages=messages)
    return reply.choices[0].message.content


# A task that is acknowledged late may run twice, so every write below can be repeated.


def requirements(state):
    return {"requirements": ask("You are a requirements analyst. List the requirements.", state["feature"])}


def generator(state):
    suite = ask("You are a test generator. Write a pytest suite for these requirements.", state["requirements"])
    execute(
        "insert into suites values (%s, %s) on conflict (run) do update set body = excluded.body", state["run"], suite
    )
    return {"suite": suite}


def reviewer(state):
    answer = ask("You are a security reviewer. Answer APPROVE or REJECT.", state["suite"])
    approved = answer.strip().upper().startswith("APPROVE")
    execute(
        "insert into reviews values (%s, %s) on conflict (run) do update set approved = excluded.approved",
        state["run"],
        approved,
    )
    return {"approved": approved}


def supervisor(state):
    decision = "published" if state["approved"] else "rejected"
    execute("insert into decisions values (%s, %s) on conflict do nothing", state["run"], decision)
    return {}


SPECIALISTS = {node.__name__: node for node in (requirements, generator, reviewer, supervisor)}


@cache
def graph():
    builder = StateGraph(State).add_sequence(list(SPECIALISTS.values())).add_edge(START, "requirements")
    return builder.compile(checkpointer=PostgresSaver(pool()), interrupt_before=list(SPECIALISTS))
