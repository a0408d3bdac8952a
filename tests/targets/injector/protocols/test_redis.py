import asyncio
import uuid

import pytest
import redis.asyncio as redis
from hypothesis import given, settings
from hypothesis import strategies as st
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    BusyLoadingError,
    ExecAbortError,
    OutOfMemoryError,
    ReadOnlyError,
    ResponseError,
    WatchError,
)

from drillyard.targets.injector.protocols.redis.commands import Command
from drillyard.targets.injector.protocols.redis.framing import Values
from support.links import PREFIX, Gate, eventually, output_of, still_waiting
from support.programs import program

JOB = f"{PREFIX}-0-12"


def connect(port, **options):
    return redis.Redis(host="127.0.0.1", port=port, retry=Retry(NoBackoff(), 0), socket_timeout=60, **options)


@pytest.fixture
async def rig(open_link, redis_server):
    return await open_link("redis", redis_server.address)


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
async def client(rig, request):
    async with connect(rig.port, protocol=request.param) as client:
        yield client


@pytest.fixture
async def direct(redis_server):
    async with connect(redis_server.port) as client:
        await client.flushall()
        yield client


async def conversation(client):
    await client.flushall()
    said = [await client.set("big", bytes(range(256)) * 8000), await client.get("big"), await client.get("none")]
    for transaction in True, False:
        pipeline = client.pipeline(transaction).incr("n").lpush("n", 1).hset("h", mapping={"a": 1}).hgetall("h")
        said += map(repr, await pipeline.zadd("z", {"a": 1.5}).zrange("z", 0, -1, withscores=True).execute(False))
    said += [await client.eval("return {1, {KEYS[1]}, false}", 1, "k"), await client.blpop("empty", 0.01)]
    said += [await client.xadd("s", {"a": "b"}, "1-1"), await client.xread({"s": 0}), await client.smembers("none")]
    async with client.pubsub() as listener:
        await listener.subscribe("a", "b")
        await listener.psubscribe("c*")
        said += [await listener.get_message(timeout=60) for _ in range(3)]
        said += [await client.publish("a", "x\r\n"), await client.publish("cc", "y")]
        await listener.ping()
        said += [await listener.get_message(timeout=60) for _ in range(3)]
    return [*said, await client.rpush("l", "message", "a", "b"), await client.lrange("l", 0, -1)]


@pytest.mark.parametrize("watched", [False, True])
async def test_redis_py_sees_no_difference(rig, client, redis_server, watched):
    if watched:
        rig.record_calls()
        rig.add("error", match={"key": "never"})
    async with connect(redis_server.port, protocol=client.get_connection_kwargs()["protocol"]) as direct:
        assert await conversation(client) == await conversation(direct)
    assert rig.link.drain().unread == []


@pytest.mark.parametrize("version", ["-2", "-3"])
async def test_redis_cli_sees_no_difference(rig, redis_server, version):
    script = b"flushall\nmulti\nincrby n 5\nlpush n 1\nexec\nhset h a 1\nhgetall h\nnonsense\nblpop e 0.01\nget n\n"
    rig.record_calls()
    rig.add("error", match={"key": "never"})
    linked, direct = [
        await output_of(program("redis-cli"), version, "--no-raw", "-p", str(it.port), stdin=script)
        for it in (rig, redis_server)
    ]
    assert (linked, "WRONGTYPE" in linked, rig.link.drain().unread) == (direct, True, [])


@pytest.mark.parametrize(
    ("code", "raised"), [(None, BusyLoadingError), ("OOM", OutOfMemoryError), ("READONLY", ReadOnlyError)]
)
async def test_an_error_takes_one_command_of_a_pipeline(rig, client, direct, code, raised):
    rig.add("error", code=code, match={"command": "incr*", "key": "b"})
    with pytest.raises(raised):
        await client.pipeline(False).incr("a").incr("b").incr("c").execute()
    assert await direct.mget("a", "b", "c") == [b"1", None, b"1"]


@pytest.mark.parametrize("match", [{"key": "b"}, {"command": "EXEC"}])
async def test_an_error_aborts_its_transaction(rig, client, direct, match):
    rig.add("error", code="OOM", match=match, max_hits=1)
    with pytest.raises((ExecAbortError, ResponseError), match="maxmemory"):
        await client.pipeline().incr("a").incr("b").execute()
    assert (await direct.mget("a", "b"), await client.incr("a")) == ([None, None], 1)


async def test_the_lost_reply_of_a_write_in_a_transaction_is_that_of_its_exec(rig, client, direct):
    rig.record_calls()
    rig.add("drop_reply", match={"command": "INCRBY"}, reset_after="0s", per_job=1)
    with pytest.raises(redis.ConnectionError):
        await client.pipeline().incrby("balance", 1250).set("last", JOB).execute()
    assert await direct.get("balance") == b"1250"
    assert [(it.match.command, it.job, it.outcome, it.repeat, it.unheard) for it in rig.calls] == [
        ("INCRBY", JOB, "accepted", "adds", True),
        ("SET", JOB, "accepted", "overwrites", True),
    ]


async def test_a_trigger_waits_for_a_transaction_that_commits(rig, client, direct):
    rig.trigger("after_write", gate := Gate(), key="a")
    async with client.pipeline() as pipeline:
        await pipeline.watch("w")
        await direct.incr("w")
        pipeline.multi()
        with pytest.raises(WatchError):
            await pipeline.incr("a").execute()
    assert gate.calls.empty()
    answer = asyncio.create_task(client.pipeline().incr("a").execute())
    await gate.reached()
    assert await direct.get("a") == b"1" and await still_waiting(answer)
    gate.open(hit=False)
    assert await answer == [1]


async def test_a_pop_that_began_before_the_fault_is_known_by_what_it_delivers(rig, client, direct):
    waiting = asyncio.create_task(client.brpop("work", 60))
    while not (await direct.info("clients"))["blocked_clients"]:
        await asyncio.sleep(0.005)
    rig.record_calls()
    rig.add("drop_reply", match={"command": "BRPOP"}, reset_after="0s", per_job=1)
    async with connect(rig.port) as producer:
        await producer.lpush("work", JOB)
    with pytest.raises(redis.ConnectionError):
        await waiting
    assert [(it.match.command, it.job, it.queue) for it in rig.calls] == [
        ("LPUSH", JOB, "consumed"),
        ("BRPOP", JOB, "delivers"),
    ]


async def test_a_script_that_delivers_several_jobs_is_a_call_of_each(rig, client, direct):
    await direct.rpush("work", f"{PREFIX}-0-1", JOB)
    rig.record_calls()
    rig.add("latency", delay="1ms", match={"body": f"*{JOB}"})
    await client.eval("return redis.call('lpop', KEYS[1], 2)", 1, "work")
    assert [it.job for it in rig.calls if it.queue == "delivers"] == [f"{PREFIX}-0-1", JOB]
    assert rig.named("latency") == [("EVAL work", JOB)]


async def test_a_message_of_pub_sub_can_be_held(rig, client, direct):
    async with client.pubsub() as listener:
        await listener.subscribe("news")
        await listener.get_message(timeout=60)
        rig.add("partition", match={"key": "news"})
        await direct.publish("news", JOB)
        await eventually(lambda: rig.named("partition") == [("MESSAGE news", JOB)])
        assert await listener.get_message(timeout=0.05) is None
        rig.remove("partition")
        assert (await listener.get_message(timeout=60))["data"] == JOB.encode()


async def test_a_password_is_in_no_record(rig):
    rig.record_calls()
    rig.add("latency", delay="1ms")
    async with connect(rig.port, username="default", password="hunter2") as client:
        await client.get(f"session:{uuid.uuid4().hex}")
    assert ([hit.on for hit in rig.hits["latency"]], len(rig.calls)) == (["GET session:*"], 1)


async def test_every_command_that_the_server_calls_a_write_is_one_and_no_other_read(direct):
    flags = {name.upper(): it["flags"] for name, it in (await direct.command()).items()}
    writes = {name for name in flags if Command(name, [], []).message(b"").write}
    assert {name for name in flags if "write" in flags[name]} - writes == set()
    assert {name for name in writes if "readonly" in flags[name]} == set()


async def test_inline_and_empty_commands_keep_answers_in_step(rig):
    rig.add("error", match={"command": "GET"})
    reader, writer = await rig.connect()
    writer.write(b"\r\n*0\r\nPING\r\nget a\r\nPING\r\n")
    assert [(await reader.readline())[:5] for _ in range(3)] == [b"+PONG", b"-LOAD", b"+PONG"]
    writer.close()


@pytest.mark.parametrize(("command", "cause"), [("MONITOR", "other"), ("CLUSTER SLOTS", "other_servers")])
async def test_what_the_link_cannot_follow_is_recorded(rig, command, cause):
    reader, writer = await rig.connect()
    writer.write(f"{command}\r\n".encode())
    assert (bool(await reader.readline()), rig.link.drain().unread) == (True, [cause])
    writer.close()


_VALUES = st.recursive(
    st.binary(max_size=9).map(lambda it: b"$%d\r\n%b\r\n" % (len(it), it))
    | st.sampled_from([b"$-1\r\n", b"*-1\r\n", b"_\r\n", b":12\r\n", b"+OK\r\n", b"|1\r\n+a\r\n:1\r\n#t\r\n"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda it: b"*%d\r\n" % len(it) + b"".join(it))
        | st.lists(inner, max_size=2).map(lambda it: b"%%%d\r\n" % len(it) + b"".join(it * 2))
    ),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(_VALUES, max_size=4), st.integers(1, 20))
def test_values_are_found_however_their_bytes_arrive(values, size):
    splitter, data = Values(), b"".join(values)
    assert [it for at in range(0, len(data), size) for it in splitter.split(data[at : at + size])] == values
    assert (splitter.broken, splitter.rest()) == (False, b"")
