"""For the commands that need only the evidence database."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from drillyard.client.session import open_evidence
from drillyard.evidence.store import Store
from drillyard.system.terminal import print_err

_Answer = TypeVar("_Answer")


def with_store(work: Callable[[Store], Awaitable[_Answer]]) -> _Answer:
    async def connected() -> _Answer:
        async with open_evidence(print_err) as store:
            return await work(store)

    return asyncio.run(connected())
