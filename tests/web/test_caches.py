"""What the dashboard keeps between requests is never taken for more than it is."""

import asyncio
from types import SimpleNamespace

import pytest

from drillyard.client.queries import RunFilter
from drillyard.errors import Unavailable
from drillyard.evidence.store import Store
from drillyard.records.requests import NO_REGRESSION
from drillyard.web.background import Background
from drillyard.web.run_index import PAGE, RunIndex
from support import made
from support.dashboard import new_database, store_runs


async def test_an_outage_stands_until_a_later_try_succeeds():
    answers, background = asyncio.Queue(), Background(1)

    async def work():
        if isinstance(answer := await answers.get(), Exception):
            raise answer
        return answer

    assert await background.get("key", work, again=True) is None
    answers.put_nowait("old")
    assert await background.get("key", work, again=True) == "old"
    answers.put_nowait(Unavailable("no answer"))
    for _ in range(2):
        with pytest.raises(Unavailable):
            await background.get("key", work, again=True)
    answers.put_nowait("new")
    assert await background.get("key", work, again=True) == "new"


async def test_paging_through_the_passes_loses_none_when_the_gate_fails_one(postgres):
    dsn, good = await new_database(postgres), made.run("pass").result
    passes = [good.model_copy(update={"run_id": f"r{number}"}) for number in range(PAGE + 9)]
    slower = made.run("pass", run_id="slower", delay=0.9, labels=NO_REGRESSION).result
    await store_runs(dsn, *(SimpleNamespace(result=result, records=[]) for result in (*passes, slower)))
    index, listed, before = RunIndex(store := await Store.connect(dsn)), [], None
    for _ in range(2):
        while (page := await index.page(RunFilter(verdict="pass", until=before))).comparing:
            continue
        listed, before = listed + [row.run_id for row in page.rows], page.older
    await store.close()
    assert (listed, before) == ([result.run_id for result in reversed(passes)], None)
