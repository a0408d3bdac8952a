import asyncio
import io
import time
import uuid

import asyncpg
import pytest

from support.links import PREFIX, Gate, eventually, output_of, serving, still_waiting
from support.programs import program

JOB = f"{PREFIX}-0-12"
INSERT = "insert into charges values ($1)"


@pytest.fixture
async def rig(open_link, postgres):
    return await open_link("postgres", postgres.address)


@pytest.fixture
def schema():
    return f"links_{uuid.uuid4().hex}"


@pytest.fixture
async def direct(postgres, schema):
    connection = await asyncpg.connect(postgres.dsn, server_settings={"search_path": schema})
    await connection.execute(f"create schema {schema}; create table charges (job text unique deferrable)")
    yield connection
    await connection.close()


@pytest.fixture
def dsn(rig, postgres, direct, schema):
    return f"{postgres.dsn.replace(postgres.address, rig.address)}?options=-csearch_path%3D{schema}"


@pytest.fixture
async def client(dsn):
    connection = await asyncpg.connect(dsn)
    yield connection
    connection.terminate()


async def charges(direct):
    return [row["job"] for row in await direct.fetch("select job from charges order by job")]


async def implicit(client):
    await client.execute(INSERT, JOB)


async def simple(client):
    await client.execute(f"insert into charges values ('{JOB}')")


async def explicit(client):
    async with client.transaction():
        await client.execute(INSERT, JOB)
        await client.fetchval("select 1")


async def one_query(client):
    await client.execute(f"begin; insert into charges values ('{JOB}'); commit")


async def batch(client):
    await client.executemany(INSERT, [(JOB,)])


WRITES = [implicit, simple, explicit, one_query, batch]


async def test_latency_knows_a_statement_prepared_before_the_fault_and_hits_hold_no_literals(rig, client):
    statement = await client.prepare(INSERT)
    rig.add("latency", delay="50ms", match={"sql": "INSERT  INTO charges*"})
    started = time.monotonic()
    await statement.fetch(JOB)
    assert time.monotonic() - started >= 0.05
    await client.fetchval("select 1")
    await client.execute("/* secret */ insert\ninto charges values ('it''s; secret' || 42 || $a$ secret $a$)")
    assert rig.named("latency") == [(INSERT, JOB), ("insert into charges values (? || ? || ?)", None)]


@pytest.mark.parametrize("write", WRITES)
async def test_an_error_denies_the_write_and_leaves_both_ends_in_step(rig, client, direct, write):
    rig.add("error", sqlstate="53100", match={"sql": "insert*"}, max_hits=1)
    with pytest.raises(asyncpg.DiskFullError):
        await write(client)
    # PostgreSQL skips the rest of a query that fails, its COMMIT too.
    assert (await charges(direct), client.is_in_transaction()) == ([], write is one_query)
    await client.execute("rollback")
    await write(client)
    assert await charges(direct) == [JOB]


async def test_an_error_aborts_the_transaction_and_a_savepoint_mends_it(rig, client, direct):
    rig.add("error", match={"body": "*bad*"})
    async with client.transaction():
        await client.execute(INSERT, "good")
        await client.execute("savepoint here")
        with pytest.raises(asyncpg.CannotConnectNowError):
            await client.execute(INSERT, "bad")
        with pytest.raises(asyncpg.InFailedSQLTransactionError):
            await client.execute("select 'bad'")
        await client.execute("rollback to here")
    assert await charges(direct) == ["good"]


async def test_a_denied_commit_ends_the_transaction_with_nothing_written(rig, client, direct):
    rig.add("error", sqlstate="40001", match={"sql": "commit"}, max_hits=1)
    with pytest.raises(asyncpg.SerializationError):
        await explicit(client)
    assert not client.is_in_transaction()
    assert await client.fetchval("select count(*) from charges") == 0
    await explicit(client)
    assert await charges(direct) == [JOB]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(("moment", "stored"), [("before_write", []), ("after_write", [JOB])])
async def test_the_moment_of_a_write_is_its_commit(rig, client, direct, write, moment, stored):
    rig.trigger(moment, gate := Gate(), client="dies", sql="insert into charges*")
    call = asyncio.create_task(write(client))
    _, hit = await gate.reached()
    assert (hit.job, await charges(direct), call.done()) == (JOB, stored, False)
    gate.open(hit=True)
    with pytest.raises((asyncpg.ConnectionDoesNotExistError, asyncpg.InterfaceError, ConnectionError)):
        await call
    assert await charges(direct) == stored


async def test_after_write_ignores_reads_rollbacks_and_commits_that_fail(rig, client):
    await implicit(client)
    rig.trigger("after_write", gate := Gate())
    await client.fetch("select * from charges for update")
    await client.execute("begin; insert into charges values ('a')")
    await client.execute("rollback")
    with pytest.raises(asyncpg.UniqueViolationError):
        await implicit(client)
    with pytest.raises(asyncpg.UniqueViolationError):
        async with client.transaction():
            await client.execute("set constraints all deferred")
            await client.execute(INSERT, JOB)
    assert gate.calls.empty()


@pytest.mark.parametrize("write", [implicit, explicit])
async def test_the_dropped_reply_is_that_of_the_commit(rig, client, direct, write):
    rig.add("drop_reply", match={"sql": "insert*"})
    call = asyncio.create_task(write(client))
    await eventually(lambda: rig.hits["drop_reply"])
    assert await charges(direct) == [JOB]
    assert await still_waiting(call)
    rig.remove("drop_reply")
    with pytest.raises((asyncpg.ConnectionDoesNotExistError, asyncpg.InterfaceError, ConnectionError)):
        await call


async def test_copy_passes_both_ways_and_its_end_is_the_write(rig, client, direct):
    rig.trigger("after_write", gate := Gate())
    call = asyncio.create_task(client.copy_records_to_table("charges", records=[(str(n),) for n in range(20_000)]))
    await gate.reached()
    assert await direct.fetchval("select count(*) from charges") == 20_000
    gate.open(hit=False)
    await call
    await client.copy_from_table("charges", output=(copied := io.BytesIO()))
    assert copied.getvalue().count(b"\n") == 20_000


@pytest.mark.parametrize("fault", [False, True])
async def test_large_values_cursors_notifications_and_cancels_pass(rig, client, direct, schema, fault):
    if fault:
        rig.add("latency", delay="1ms", direction="both")
    assert await client.fetchval("select $1::text || $1", "x" * 3_000_000) == "x" * 6_000_000
    async with client.transaction():
        assert [row[0] async for row in client.cursor("select generate_series(1, 120)")] == list(range(1, 121))
    heard = []
    await client.add_listener(schema, lambda *notice: heard.append(notice[-1]))
    await direct.execute(f"notify {schema}, 'hello'")
    await eventually(lambda: heard == ["hello"])
    sleep = asyncio.create_task(client.execute("select pg_sleep(200)"))
    while not await direct.fetchval(
        "select 1 from pg_stat_activity where pid = $1 and wait_event = 'PgSleep'", client.get_server_pid()
    ):
        await asyncio.sleep(0.01)
    sleep.cancel()
    await asyncio.wait([sleep])
    rig.add("error", match={"sql": "select 2"})
    assert await client.fetchval("select 1") == 1
    with pytest.raises(asyncpg.CannotConnectNowError):
        await client.fetchval("select 2")


async def test_psql_stays_in_step_through_simple_and_extended_copy(rig, dsn, direct):
    rig.add("error", match={"sql": "select 'denied'"})
    script = (
        "copy charges from stdin;\na\n\\.\ncopy charges from stdin \\bind \\g\nb\n\\.\n"
        "select 'denied';\n\\echo :SQLSTATE\nselect 'denied' \\bind \\g\n\\echo :SQLSTATE\n"
        "select count(*) from charges;"
    )
    assert (await output_of(program("psql"), "-XqAt", dsn, stdin=script.encode())).split() == ["57P03", "57P03", "2"]


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
async def test_pgbench_retries_every_injected_failure_and_the_table_agrees(rig, dsn, direct, tmp_path, mode):
    script = tmp_path / "script.sql"
    script.write_text("begin;\ninsert into charges values (null);\ninsert into charges values (null);\nend;\n")
    if mode != "simple":
        script.write_text(f"\\startpipeline\n{script.read_text()}\\endpipeline\n{script.read_text()}")
    rig.add("error", sqlstate="40001", share="20%", match={"sql": "insert*" if mode == "simple" else "begin"})
    options = ["-n", "-c", "3", "-t", "20", "-M", mode, "--max-tries", "100", "-f", script]
    assert "processed: 60/60" in await output_of(program("pgbench"), *options, dsn)
    rows = len(await charges(direct))
    assert rows == 120 if mode == "simple" else rows >= 240
    assert rig.hits["error"]


async def test_a_learnt_write_selects_the_same_statement_again(rig, client):
    rig.link.watch(PREFIX, sightings=True, writes=lambda peer: "agent")
    await client.execute(f"insert into charges values ('{JOB}'), ('b')")
    await client.execute("insert into charges values ('c')")
    await client.execute("update charges set job = (array[job])[1] where length(job) * 2 > $1", 50)
    await client.fetch("select * from charges")
    traffic = rig.link.drain()
    assert [(write.match.sql, write.count) for write in traffic.writes] == [
        ("insert into charges values (*)", 2),
        ("update charges set job = (array[[]job])[[]*] where length(job) [*] * > $1", 1),
    ]
    assert [(each.job, each.on) for each in traffic.sightings] == [(JOB, "insert into charges values (?), (?)")]
    rig.add("error", match=traffic.writes[1].match)
    with pytest.raises(asyncpg.CannotConnectNowError):
        await client.execute("update charges set job = (array[job])[1] where length(job) * 2 > $1", 50)


async def test_an_encrypted_session_passes_unread(open_link):
    async def encrypting(reader, writer):
        await reader.readexactly(8)
        writer.write(b"S")
        writer.write(await reader.readexactly(3))

    async with serving(encrypting) as address:
        reader, writer = await (await open_link("postgres", address)).connect()
        writer.write(b"\0\0\0\x08\x04\xd2\x16\x2f")
        assert await reader.readexactly(1) == b"S"
        writer.write(b"\x16\x03\x01")
        assert await reader.read() == b"\x16\x03\x01"


async def test_an_error_aborts_a_transaction_whose_begin_shares_its_sync(rig, dsn, direct):
    rig.add("error", match={"body": "*first*"})
    script = b"\\startpipeline\nbegin;\ninsert into charges values ('first');\n\\endpipeline\n"
    await output_of(program("psql"), "-X", dsn, stdin=script + b"insert into charges values ('second');\ncommit;\n")
    assert (len(rig.hits["error"]), await charges(direct)) == (1, [])


async def test_a_write_that_is_rolled_back_to_a_savepoint_is_no_write(rig, client, direct):
    fired = []

    async def note(peer, hit):
        fired.append(hit.job)
        return False

    rig.trigger("after_write", note)
    rig.add("error", match={"sql": "rollback*"})
    for undone in True, False:
        async with client.transaction():
            await client.execute('savepoint "Outer one"')
            await client.execute(INSERT, JOB)
            await client.execute("savepoint inner_one")
            await client.execute('rollback to savepoint "Outer one"' if undone else "ROLLBACK TO Inner_One")
        assert fired == await charges(direct) == ([] if undone else [JOB])


@pytest.mark.parametrize("pattern", ["*charges*acme*", "*charges* 1250 *", "*00000000-0000-0000-0000-0000000000ff*"])
async def test_a_match_on_the_body_sees_a_prepared_statement_and_its_binary_values(rig, client, pattern):
    statement = await client.prepare("select $1::text, $2::int, $3::uuid from charges")
    rig.add("latency", delay="1ms", match={"body": pattern})
    for _ in range(3):
        await statement.fetch("acme", 1250, uuid.UUID(int=255))
        await statement.fetch("other", 12, uuid.UUID(int=1))
    assert len(rig.hits["latency"]) == 3
