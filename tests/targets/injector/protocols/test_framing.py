"""Real traffic, recorded once and fed to the readers in every way that a network could cut it, or break it."""

import asyncio
import contextlib
import io
import random
from unittest.mock import Mock

import asyncpg
import httpx
import nats as nats_client
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drillyard.spec.faults import Match
from drillyard.spec.protocols import PROTOCOLS
from drillyard.targets.injector.protocols import reader_of
from drillyard.targets.injector.protocols.postgres.sql import statements
from drillyard.targets.injector.proxy.connection import Connection, Side
from drillyard.targets.injector.proxy.matching import Jobs, Matcher
from drillyard.targets.injector.proxy.message import Message
from drillyard.targets.injector.proxy.patterns import generalise
from support.links import PREFIX, Gate, Rig, serving

JOB = f"{PREFIX}-0-1"
WAYS = ("request", "reply")


class Socket:
    def __init__(self):
        self.received = bytearray()
        self.write = self.received.extend

    def is_closing(self):
        return False

    def can_write_eof(self):
        return True

    def get_extra_info(self, name):
        return Mock() if name == "socket" else None

    def get_write_buffer_size(self):
        return 0

    def pause_reading(self):
        self.paused = True

    def resume_reading(self):
        self.paused = False

    def write_eof(self):
        self.half_closed = True

    def close(self):
        self.closed = True


class Bench:
    """A link's reader between two sockets in memory, so that the test decides where each read ends."""

    def __init__(self, protocol, mode):
        self.rig, self.protocol = Rig(protocol, "127.0.0.1:1"), protocol
        if mode != "idle":
            self.rig.link.watch(PREFIX, sightings=True, writes=lambda peer: "process")
        if mode == "armed":
            self.rig.add("error", match={"body": "nothing says this"})
            self.rig.trigger("before_write", Gate(), body="nothing says this")

    def replay(self, reads, then=lambda: None):
        self.rig.link._shared.tap._ask_after = 0.0  # no replay waits out the rest after another's look-up
        connection = Connection(self.rig.link._shared, reader_of(self.protocol))
        sides = {way: Side(connection, way) for way in WAYS}
        sockets = {way: Socket() for way in WAYS}
        for way in reversed(WAYS):
            connection._dialling = True  # the upstream is here already
            sides[way].connection_made(sockets[way])
        for way, data in reads:
            if data:
                sides[way].data_received(data)
        then()
        understood = not connection.opaque
        before_close = {"request": bytes(sockets["reply"].received), "reply": bytes(sockets["request"].received)}
        for way in WAYS:
            sides[way].eof_received()
        passed = {"request": bytes(sockets["reply"].received), "reply": bytes(sockets["request"].received)}
        assert self.rig.link.held == self.rig.link.connections == 0
        return passed, understood and passed == before_close


def whole(reads):
    return {way: b"".join(data for each, data in reads if each == way) for way in WAYS}


def broken(reads, chance):
    scraps = [b"\r\n", b"\n", b"\0", b"\xff" * 4, b"\0" * 4, b" ", b"-1", b"9" * 5000, b"\r\n\r\n", b"Z\0\0\0\4", b"'"]
    reads = list(reads)
    for _ in range(chance.randint(1, 3)):
        index = chance.randrange(len(reads))
        way, data = reads[index]
        at = int(chance.random() * (len(data) + 1))
        scrap = chance.choice([*scraps, chance.randbytes(1), b"", chance.choice(reads)[1]])
        reads[index] = way, data[:at] + scrap + data[at + chance.choice([0, 1, len(scrap), 40]) :]
    return reads


async def record(upstream, talk):
    reads = []

    async def copy(way, reader, writer):
        while data := await reader.read(1 << 16):
            reads.append((way, data))
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*upstream.split(":"))
        await asyncio.gather(copy("request", reader, far_writer), copy("reply", far_reader, writer))

    async with serving(relay) as address:
        await talk(address)
        return list(reads)


async def talk_http(address):
    async def chunks():
        yield b"0\r\n\r\n"
        yield b"GET / HTTP/1.1\r\n\r\n"

    async with httpx.AsyncClient(base_url=f"http://{address}", timeout=60, trust_env=False, verify=False) as client:
        await client.post("/charge", json={"order": JOB})
        await client.head("/quote")
        await client.post("/charge", content=chunks())
        await client.get("/quote?gzip")
        await client.post("/charge?status=204")


async def talk_nats(address):
    client = await nats_client.connect(address, connect_timeout=60)
    subscription = await client.subscribe("framing.>")
    await client.publish("framing.a", b"PUB x 1\r\nx\r\n" + JOB.encode())
    await client.publish("framing.b", b"", reply="back", headers={"x-deadline-ms": "5"})
    await subscription.next_msg(60)
    await subscription.next_msg(60)
    await subscription.unsubscribe()
    await client.jetstream(timeout=60).account_info()
    await client.close()


async def talk_postgres(dsn):
    client = await asyncpg.connect(dsn)
    await client.execute("create temp table t (a text)")
    async with client.transaction():
        await client.executemany("insert into t values ($1)", [(JOB,), ("Z",)])
    await client.copy_to_table("t", source=io.BytesIO(b"a\nb\n"))
    with contextlib.suppress(asyncpg.DivisionByZeroError):
        await client.execute("select 1 / 0")
    await client.fetch("select * from t")
    await client.close()


@pytest.fixture(params=["http", "nats", "postgres"])
async def recording(request, bank, nats, postgres):
    upstream, talk = {
        "http": (bank.address, talk_http),
        "nats": (nats.address, talk_nats),
        "postgres": (postgres.address, lambda address: talk_postgres(postgres.dsn.replace(postgres.address, address))),
    }[request.param]
    return request.param, await record(upstream, talk)


@pytest.mark.parametrize("mode", ["idle", "watched", "armed"])
async def test_traffic_split_at_every_byte_comes_out_as_it_went_in_and_is_read_the_same(recording, mode):
    protocol, reads = recording
    bench = Bench(protocol, mode)

    def reading(reads):
        assert bench.replay(reads) == (whole(reads), True)
        traffic = bench.rig.link.drain()
        return traffic.requests, [(each.job, each.on) for each in traffic.sightings], traffic.writes

    expected = reading(reads)
    assert expected[0] >= 2
    assert mode == "idle" or (expected[1] and expected[2])
    assert reading([(way, bytes([byte])) for way, data in reads for byte in data]) == expected
    for cut in range(1, max(len(data) for _, data in reads)):
        assert reading([(way, part) for way, data in reads for part in (data[:cut], data[cut:])]) == expected


@pytest.mark.parametrize("mode", ["idle", "watched", "armed"])
async def test_broken_traffic_is_never_changed_lost_or_choked_on(recording, mode):
    protocol, reads = recording
    bench, chance = Bench(protocol, mode), random.Random(mode)
    for _ in range(150):
        damaged = broken(reads, chance)
        assert bench.replay(damaged)[0] == whole(damaged)


@pytest.mark.parametrize("protocol", ["http", "nats", "postgres"])
@pytest.mark.parametrize("data", [b"\x16\x03\x01\x02\x00\x01\x00", b"*1\r\n$4\r\nPING\r\n", b"GET / HTTP/1.1\n\n"])
async def test_another_protocol_is_passed_on_at_once(open_link, protocol, data):
    async def echo(reader, writer):
        writer.write(await reader.readexactly(len(data)))

    async with serving(echo) as address:
        reader, writer = await (await open_link(protocol, address)).connect()
        writer.write(data)
        assert await reader.read() == data


@pytest.mark.parametrize(
    ("protocol", "start"), [("http", b"GET / HTTP/1.1\r\nA: "), ("nats", b"PUB "), ("nats", b"PUB a 9999999\r\n")]
)
async def test_a_frame_beyond_the_limits_is_not_waited_for(open_link, protocol, start):
    data = start + b"a" * 70_000

    async def count(reader, writer):
        writer.write(b"%d\n" % len(await reader.readexactly(len(data))))

    async with serving(count) as address:
        reader, writer = await (await open_link(protocol, address)).connect()
        writer.write(data)
        assert int(await reader.read()) == len(data)


QUICK = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@QUICK
@given(st.text("'\"$\\;-/*[]?e1 \n(),é", max_size=20), st.sampled_from(["plain", "escaped", "dollars"]))
def test_no_literal_reaches_a_label_and_the_pattern_selects_its_statement(content, quoting):
    content = f"secret{content}secret"
    literal = {
        "plain": "'" + content.replace("'", "''") + "'",
        "escaped": "E'" + content.replace("\\", "\\\\").replace("'", "\\'") + "'",
        "dollars": f"$q${content}$q$",
    }[quoting]
    [statement] = statements(f"update t1 set a = {literal} -- secret\n where b = 1.5e3;".encode())
    assert (statement.label, statement.write) == ("update t1 set a = ? where b = ?", True)
    assert Matcher(Match(sql=statement.pattern), PROTOCOLS["postgres"], Jobs(PREFIX))(
        Message("", values={"sql": [statement.text]})
    )


@QUICK
@given(st.text("/:ab1-*[]?%.", max_size=30))
def test_a_learnt_path_selects_the_path_that_it_was_learnt_from(path):
    assert Matcher(Match(path=generalise(path, "/")), PROTOCOLS["http"], Jobs(PREFIX))(
        Message("", values={"path": [path]})
    )


@pytest.mark.parametrize(
    ("sql", "write", "control"),
    [
        ("WITH x AS (DELETE FROM t RETURNING *) SELECT * FROM x", True, None),
        ("with x as (select 1 from t for update) select 'insert into' from x", False, None),
        ("COPY t TO STDOUT", False, None),
        ("/* a */ END", False, "commit"),
        ("rollback to savepoint a", False, "rollback to"),
    ],
)
def test_statements_are_classed(sql, write, control):
    [statement] = statements(sql.encode())
    assert (statement.write, statement.control) == (write, control)


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "error", "share": "50%"},
        {"kind": "drop_reply", "share": "20%"},
        {"kind": "rewrite", "set": {"a.b": 1}, "direction": "both"},
        {"kind": "reorder", "direction": "request"},
        {"kind": "reorder", "direction": "reply"},
        {"kind": "reset", "after_bytes": 100},
    ],
    ids=lambda fault: fault["kind"],
)
async def test_broken_traffic_under_a_fault_leaves_nothing_held_after_rollback(recording, fault):
    protocol, reads = recording
    bench, chance = Bench(protocol, "watched"), random.Random(fault["kind"])
    for seed in range(40):
        bench.rig.add(**fault, seed=seed)
        bench.replay(broken(reads, chance), then=lambda: bench.rig.remove(fault["kind"]))
        assert bench.rig.link.held == bench.rig.link.connections == 0
