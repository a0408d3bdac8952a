"""Looking into a local stack's Temporal and evidence database, as an operator could."""

import asyncio
import contextlib
import os
from unittest import mock

from drillyard.client.session import open_session


@contextlib.asynccontextmanager
async def connected(yard):
    with mock.patch.dict(os.environ, yard.env, clear=True):
        async with open_session(notify=print) as opened:
            yield opened


def ask(yard, question):
    """Gives what the coroutine function `question` makes of a session."""

    async def asking():
        async with connected(yard) as opened:
            return await question(opened)

    return asyncio.run(asking())


def records(yard, run_id):
    async def read(opened):
        return [entry.record() async for entry in opened.store.entries(run_id)]

    return ask(yard, read)
