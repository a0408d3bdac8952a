import asyncio
import signal
import uuid
from datetime import UTC, datetime

import asyncpg
import psutil
import pytest

from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.evidence import chain
from drillyard.evidence.store import Store
from drillyard.records.evidence import Closed, Note
from drillyard.records.requests import Heading
from drillyard.records.result import Result


@pytest.fixture
async def dsn(postgres):
    name = f"evidence_{uuid.uuid4().hex}"
    admin = await asyncpg.connect(postgres.dsn)
    await admin.execute(f"create database {name}")
    await admin.close()
    return f"{postgres.dsn.rpartition('/')[0]}/{name}"


@pytest.fixture
async def store(dsn):
    connected = await Store.connect(dsn)
    await connected.begin(heading("r"))
    yield connected
    await connected.close()


def heading(run_id, digest="d", **more):
    return Heading(run_id, "drill", "slow-bank", "shop", digest, **more)


def note(text):
    return Note(at=1.0, about="warning", text=text)


def result(run_id, **more):
    return Result(run_id=run_id, drill="slow-bank", status="finished", **{"cleanup": "confirmed", **more})


async def test_writers_at_once_make_one_unbroken_chain(store):
    await asyncio.gather(*(store.append("r", note(f"n° {number} \0")) for number in range(250)))

    entries, head = [entry async for entry in store.entries("r")], chain.START
    for entry in entries:
        head = chain.extend(head, entry.body)
        assert entry.hash == head
    assert [entry.seq for entry in entries] == list(range(1, 251))
    assert {entry.record().text for entry in entries} == {f"n° {number} \0" for number in range(250)}
    assert (await store.control("r")).head == head


async def test_a_key_is_recorded_once(store):
    stored = await asyncio.gather(*(store.append("r", note("same"), "key") for _ in range(8)))

    assert stored.count(True) == 1
    assert (await store.control("r")).records == 1


async def test_nothing_follows_the_closing_record(store):
    await store.append("r", Closed(at=1.0, why="completed"))

    assert not await store.append("r", note("from a worker that woke up late"))


@pytest.mark.parametrize("change", ["update evidence set body = ''", "delete from evidence"])
async def test_evidence_cannot_be_changed(store, change):
    await store.append("r", note("kept"))

    with pytest.raises(asyncpg.RaiseError, match="append-only"):
        await store.fetch(change)


async def test_an_id_is_bound_to_its_request(store):
    await store.begin(heading("r"))

    with pytest.raises(Refused, match="a different drill, target or labels"):
        await store.begin(heading("r", "other"))


async def test_the_first_result_stands(store):
    await store.finish(result("r", verdict="fail"))
    await store.finish(result("r", verdict="pass"))

    assert (await store.result("r")).verdict == "fail"


async def test_runs_are_found_by_prefix_and_label(store):
    await store.begin(heading("suite-1", labels={"commit": "a'b"}))
    await store.begin(heading("suite-1.1", parent="suite-1"))
    await store.begin(heading("such"))

    assert await store.find("sui") == "suite-1"
    assert await store.find("suite-1.") == "suite-1.1"
    assert [each.run_id for each in await store.results(labels={"commit": "a'b"})] == ["suite-1"]
    with pytest.raises(Invalid, match="several run ids start with su, such as such, suite-1"):
        await store.find("su")
    with pytest.raises(Invalid, match="there is no run %"):
        await store.find("%")


async def test_pruning_spares_what_runs_or_may_have_left_a_fault(store):
    for run_id, cleanup in [("clean", "confirmed"), ("dirty", "unconfirmed")]:
        await store.begin(heading(run_id))
        await store.append(run_id, note("evidence"))
        await store.finish(result(run_id, cleanup=cleanup))

    assert await store.prune(datetime.now(UTC)) == 1
    assert {each.run_id for each in await store.results()} == {"r", "dirty"}


async def test_workers_that_start_together_migrate_once(dsn):
    stores = await asyncio.gather(*(Store.connect(dsn) for _ in range(4)))

    assert [tuple(row) for row in await stores[0].fetch("select version from migrations")] == [(1,)]
    await asyncio.gather(*(each.close() for each in stores))


async def test_a_database_of_a_later_release_is_refused(store, dsn):
    await store.fetch("insert into migrations values (999)")

    with pytest.raises(Invalid, match="version 999"):
        await Store.connect(dsn)


async def test_a_frozen_server_is_an_outage_and_the_store_outlives_it(store):
    [(pid,)] = await store.fetch("select pg_backend_pid()")
    backend = psutil.Process(pid)
    backend.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="it did not answer"):
            await store.fetch("select 1", timeout=0.2)
        assert await store.append("r", note("later"))
    finally:
        backend.send_signal(signal.SIGCONT)
