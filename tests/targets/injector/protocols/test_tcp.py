import asyncio
import random
import time
from pathlib import Path

import pytest

from drillyard.errors import Unavailable
from drillyard.spec import faults
from drillyard.spec.protocols import PROTOCOLS
from drillyard.targets.injector.faults.link.latency import Latency
from drillyard.targets.injector.link import Surroundings
from drillyard.targets.injector.proxy.fault import LinkContext
from drillyard.targets.injector.proxy.message import Message, Passage
from drillyard.targets.injector.proxy.outlet import LINK_BYTES
from support.links import PREFIX, Rig, eventually, output_of, serving, still_waiting
from support.programs import program
from support.servers import free_port


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


@pytest.fixture
async def rig(open_link):
    async with serving(echo) as address:
        yield await open_link("tcp", address)


async def round_trip(reader, writer, data=b"ping"):
    started = time.monotonic()
    writer.write(data)
    assert await reader.readexactly(len(data)) == data
    return time.monotonic() - started


@pytest.mark.parametrize("fault", [None, {"delay": "20ms", "jitter": "20ms", "direction": "both"}])
async def test_the_whole_reply_arrives_after_a_half_close(open_link, fault):
    async def answer_at_the_end(reader, writer):
        writer.write((await reader.read())[::-1])

    data = random.Random(1).randbytes(5 << 20)
    async with serving(answer_at_the_end) as address:
        rig = await open_link("tcp", address)
        if fault:
            rig.add("latency", **fault)
        reader, writer = await rig.connect()
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == data[::-1]
        await eventually(lambda: rig.link.connections == 0)


@pytest.mark.parametrize("direction", ["request", "reply", "both"])
async def test_latency_is_one_hit_a_round_trip_on_an_open_connection(rig, direction):
    ends = await rig.connect()
    await round_trip(*ends)
    rig.add("latency", delay="50ms", direction=direction)
    for index in range(2):
        assert await round_trip(*ends, f"{PREFIX}-0-{index}".encode()) >= 0.05
    assert [hit.job for hit in rig.hits["latency"]] == [f"{PREFIX}-0-0", f"{PREFIX}-0-1"]


async def test_latency_takes_in_a_stream_without_waiting_and_lets_go_at_removal(rig):
    rig.add("latency", delay="1h", direction="request")
    reader, writer = await rig.connect()
    data = random.Random(2).randbytes(LINK_BYTES - (2 << 20))
    writer.write(data)
    await writer.drain()
    await eventually(lambda: rig.link.held)
    rig.remove("latency")
    assert await reader.readexactly(len(data)) == data


@pytest.mark.parametrize("fault", [{"kind": "latency", "delay": "1ms"}, {"kind": "partition"}])
async def test_removal_with_a_stalled_receiver_loses_and_reorders_nothing(open_link, fault):
    block, blocks, sent = random.Random(3).randbytes(1 << 20), 128, []

    async def flood(reader, writer):
        for index in range(blocks):
            writer.write(bytes([index]) + block)
            await writer.drain()
            sent.append(index)

    async with serving(flood) as address:
        rig = await open_link("tcp", address)
        rig.add(**fault, direction="reply")
        reader, _writer = await rig.connect()
        await eventually(lambda: rig.hits[fault["kind"]])
        await asyncio.sleep(0.3)
        assert len(sent) < blocks, "the sender was not held back"
        rig.remove(fault["kind"])
        for index in range(blocks):
            assert await reader.readexactly(len(block) + 1) == bytes([index]) + block
        assert await reader.read() == b""


async def test_a_partition_holds_open_and_new_connections_and_refuses_none(rig):
    old = await rig.connect()
    await round_trip(*old)
    rig.add("partition")
    trips = asyncio.gather(round_trip(*old), round_trip(*await rig.connect()))
    await eventually(lambda: rig.link.held == 2)
    assert await still_waiting(trips)
    assert "a new connection" in [hit.on for hit in rig.hits["partition"]]
    rig.remove("partition")
    await trips
    assert rig.link.held == 0


async def test_a_one_way_partition_lets_the_request_through(open_link):
    received = []

    async def note(reader, writer):
        received.append(await reader.readexactly(4))
        writer.write(b"ping")

    async with serving(note) as address:
        rig = await open_link("tcp", address)
        rig.add("partition", direction="reply")
        trip = asyncio.create_task(round_trip(*await rig.connect()))
        await eventually(lambda: received)
        assert await still_waiting(trip)
        rig.remove("partition")
        await trip


async def test_the_same_seed_picks_the_same_connections(rig):
    async def survivors(seed):
        rig.add("reset", share="50%", seed=seed)
        found = []
        for index in range(30):
            reader, writer = await rig.connect()
            try:
                for _ in range(3):
                    await round_trip(reader, writer)
                found.append(index)
            except ConnectionResetError:
                pass
            writer.close()
        return found

    first = await survivors(1)
    assert 5 < len(first) < 25
    assert len(rig.hits["reset"]) == 30 - len(first)
    assert await survivors(1) == first != await survivors(2)


def test_the_same_seed_gives_the_same_jitter_within_its_bounds():
    def delays(seed):
        spec = faults.Latency(kind="latency", link="it", delay="200ms", jitter="40ms")
        latency = Latency(spec, LinkContext(PROTOCOLS["tcp"], seed, [], on_hit=lambda message: None, wake=lambda: None))
        passages = [Passage(Message(""), "reply") for _ in range(200)]
        for passage in passages:
            latency.offer(passage)
        return [wait.seconds for passage in passages for wait in passage.waits]

    assert delays(1) == delays(1) != delays(2)
    assert 0.16 <= min(delays(1)) < 0.17 < 0.23 < max(delays(1)) <= 0.24


async def test_reset_after_bytes_counts_over_the_connection(rig):
    rig.add("reset", after_bytes=10, max_hits=1)
    reader, writer = await rig.connect()
    await round_trip(reader, writer)
    await round_trip(reader, writer)
    assert not rig.hits["reset"]
    with pytest.raises((ConnectionResetError, asyncio.IncompleteReadError)):
        await round_trip(reader, writer)
    await round_trip(*await rig.connect(), b"x" * 100)
    assert len(rig.hits["reset"]) == 1


async def test_connections_share_a_bandwidth_cap(rig):
    rig.add("bandwidth", rate="100kB/s", direction="reply")
    both = [await rig.connect(), await rig.connect()]
    started = time.monotonic()
    await asyncio.gather(*(round_trip(*ends, random.Random(4).randbytes(15_000)) for ends in both))
    assert time.monotonic() - started >= 0.299
    rig.add("bandwidth", rate="10B/s")
    trip = asyncio.create_task(round_trip(*both[0], b"x" * 100_000))
    assert await still_waiting(trip)
    rig.remove("bandwidth")
    await trip


@pytest.mark.parametrize("rates", [("100kB/s", "1GB/s"), ("1GB/s", "100kB/s")])
async def test_of_two_bandwidth_caps_the_lower_holds(rig, rates):
    for rate in rates:
        rig.add("bandwidth", key=rate, rate=rate, direction="reply")

    assert await round_trip(*await rig.connect(), b"x" * 30_000) >= 0.299


async def test_a_dead_upstream_resets_the_client_and_is_named_in_the_log(open_link, caplog):
    rig = await open_link("tcp", f"127.0.0.1:{free_port()}")
    with pytest.raises(ConnectionError):
        await rig.listen_only()
    assert "link it cannot reach 127.0.0.1" in caplog.text


async def test_a_port_in_use_is_named(rig):
    twin = type(rig.link)("twin", rig.link.spec, Surroundings(Path()))
    with pytest.raises(Unavailable, match=f"link twin cannot listen on {rig.address}"):
        await twin.start()


async def test_clients_that_vanish_leave_nothing_behind(rig):
    rig.add("latency", delay="5ms", share="50%")
    for _ in range(60):
        _, writer = await rig.connect()
        writer.write(b"x" * 200_000)
        await asyncio.sleep(0)
        writer.transport.abort()
    reader, writer = await rig.connect()
    await round_trip(reader, writer)
    writer.close()
    await eventually(lambda: rig.link.connections == rig.link.held == 0)


async def test_traffic_is_counted_and_sampled_within_bounds(rig):
    ends = await rig.connect()
    rig.link.watch(PREFIX, sightings=True, writes=None)
    for index in range(100):
        await round_trip(*ends, f"{PREFIX}-0-{index} other-0-1".encode())
    traffic = rig.link.drain()
    assert (traffic.requests, len(traffic.round_trips), len(traffic.sightings)) == (100, 64, 100)
    rig.link.watch(None, sightings=False, writes=None)
    await round_trip(*ends, f"{PREFIX}-0-1".encode())
    traffic = rig.link.drain()
    assert (traffic.requests, traffic.round_trips, traffic.sightings) == (1, [], [])


async def test_redis_passes_and_takes_byte_faults(open_link, tmp_path):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    server = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        async for line in server.stdout:
            if b"Ready to accept" in line:
                break
        rig = await open_link("tcp", f"127.0.0.1:{port}")
        rig.add("latency", delay="5ms")
        answers = await output_of(program("redis-cli"), "-p", str(rig.port), stdin=b"set a 41\nincr a\n")
        assert answers.split() == ["OK", "42"]
        assert len(rig.hits["latency"]) >= 2
    finally:
        server.kill()
        await server.wait()


async def test_slice_delivers_every_byte_in_small_pieces_and_counts_only_what_it_split():
    reads = []

    async def record(reader, writer):
        while data := await reader.read(100):
            reads.append(data)
            writer.write(b"k")

    async with serving(record) as address:
        rig = Rig("tcp", address)
        await rig.link.start()
        rig.add("slice", size=4, pause="1h", direction="request")
        reader, writer = await rig.connect()

        writer.write(b"tiny")
        await reader.readexactly(1)
        assert not rig.hits["slice"]

        writer.write(b"a longer one")
        await reader.readexactly(1)
        assert reads == [b"tiny", b"a lo"]
        assert len(rig.hits["slice"]) == 1

        rig.remove("slice")
        await eventually(lambda: b"".join(reads) == b"tinya longer one")
        writer.close()
        await rig.link.close()
