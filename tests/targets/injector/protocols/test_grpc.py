import asyncio
import json
import uuid
from datetime import timedelta
from queue import SimpleQueue

import grpc
import httpx
import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from support.links import PREFIX, Gate, eventually, output_of, still_waiting
from support.programs import program
from support.till import OPTIONS, Note, method, running_till

JOB = f"{PREFIX}-0-12"


@pytest.fixture
def till():
    with running_till() as server:
        yield server


@pytest.fixture
async def rig(open_link, till):
    return await open_link("grpc", till.address)


@pytest.fixture
def channel(rig):
    with grpc.insecure_channel(rig.address, OPTIONS) as channel:
        yield channel


def call(channel, name, *, timeout=60, **fields):
    """Gives the answer, or the name of the status."""

    def run():
        try:
            answer = method(channel, name)(Note(**fields), timeout=timeout)
            return list(answer) if name == "Repeat" else answer
        except grpc.RpcError as error:
            return error.code().name

    return asyncio.ensure_future(asyncio.to_thread(run))


def conversation(address):
    with grpc.insecure_channel(address, OPTIONS) as channel:
        metadata = [("x-long", "v" * 5000), ("x-raw-bin", bytes(range(256)))]
        echo = method(channel, "GetEcho")
        said = []
        for compression in grpc.Compression.NoCompression, grpc.Compression.Gzip:
            answer, ended = echo.with_call(Note(text="é" * 1_500_000), metadata=metadata, compression=compression)
            said += [answer, ended.trailing_metadata()]
        with pytest.raises(grpc.RpcError) as refused:
            method(channel, "Refuse")(Note())
        said += [
            refused.value.code(),
            refused.value.details(),
            *method(channel, "Repeat")(Note(text="x" * 9000, count=400)),
        ]
        many = [echo.future(Note(count=count)) for count in range(200)]
        return [*said, *(it.result() for it in many), *method(channel, "Chat")(iter([Note(count=1), Note(count=2)]))]


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
async def test_grpcio_sees_no_difference(open_link, till, protocol, watched):
    rig = await open_link(protocol, till.address)
    if watched:
        rig.record_calls()
        rig.add("error", match={"method": "never"})
    assert await asyncio.to_thread(conversation, rig.address) == await asyncio.to_thread(conversation, till.address)
    assert rig.link.drain().unread == []


async def test_grpcurl_sees_no_difference(rig, till):
    rig.record_calls()
    rig.add("error", match={"method": "never"})
    request = json.dumps({"text": "x" * 100_000, "count": 30}).encode()
    for name in "GetEcho", "Repeat", "Chat":
        linked, direct = [
            await output_of(
                program("grpcurl"), "-v", "-plaintext", "-d", "@", it.address, f"shop.Till/{name}", stdin=request
            )
            for it in (rig, till)
        ]
        assert linked == direct


@pytest.mark.parametrize(
    ("kind", "settings", "status", "charged"),
    [
        ("error", {}, "UNAVAILABLE", []),
        ("error", {"code": "ABORTED"}, "ABORTED", []),
        ("error", {"code": "INTERNAL", "moment": "after_write"}, "INTERNAL", [JOB]),
        ("drop_reply", {"reset_after": "0s"}, "UNAVAILABLE", [JOB]),
        ("drop_reply", {"reset_after": "0s", "direction": "request"}, "UNAVAILABLE", []),
        ("reset", {"direction": "request"}, "UNAVAILABLE", []),
        ("reset", {"after_bytes": 7}, "UNAVAILABLE", [JOB]),
    ],
)
async def test_a_fault_takes_one_call_and_spares_its_connection(rig, channel, till, kind, settings, status, charged):
    chat = method(channel, "Chat")(iter((notes := SimpleQueue()).get, None))
    assert (await asyncio.to_thread(next, chat)).text == "hello"
    rig.add(kind, match={"method": "shop.Till/Charge"}, **settings)
    assert (await call(channel, "Charge", job_id=JOB, text="x" * 50), till.ledger) == (status, charged)
    notes.put(Note(count=7))
    assert ((await asyncio.to_thread(next, chat)).count, rig.named(kind)) == (7, [("shop.Till/Charge", JOB)])
    notes.put(None)


@pytest.mark.parametrize("direction", ["request", "reply"])
async def test_held_streams_do_not_use_up_their_neighbours_window(rig, channel, direction):
    rig.add("partition", match={"body": "held*"}, direction=direction)
    held = [call(channel, "GetEcho", job_id="held", text="x" * 3_000_000) for _ in range(3)]
    await eventually(lambda: len(rig.hits["partition"]) == 3)
    assert len(await call(channel, "Repeat", text="y" * 1_000_000, count=5)) == 5
    assert await still_waiting(held[0])
    rig.remove("partition")
    assert [len(it.text) for it in await asyncio.gather(*held)] == [3_000_000] * 3


async def test_a_caller_that_gives_up_is_recorded_with_its_deadline(rig, channel):
    rig.link.watch(PREFIX, sightings=True, writes=None, calls_salt=b"salt")
    await call(channel, "GetEcho")
    rig.add("drop_reply")
    waiting = method(channel, "Charge").future(Note(job_id=JOB), timeout=100)
    await eventually(lambda: rig.hits["drop_reply"])
    waiting.cancel()
    await eventually(lambda: rig.link.held == 0)
    traffic = rig.link.drain()
    assert 40 < traffic.sightings[0].deadline <= 101
    assert [(it.write, it.unheard, bool(it.gave_up_at)) for it in traffic.calls] == [
        (False, False, False),
        (True, True, True),
    ]


async def test_a_copy_is_a_call_of_its_own(rig, channel, till):
    rig.add("duplicate")
    assert (await call(channel, "Charge", job_id=JOB)).id == "ch_1"
    await eventually(lambda: till.ledger == [JOB, JOB])


async def test_a_refused_call_is_no_write(rig, channel, till):
    rig.trigger("after_write", gate := Gate())
    assert (await call(channel, "Refuse"), gate.calls.empty()) == ("NOT_FOUND", True)
    answer = call(channel, "Charge", job_id=JOB)
    await gate.reached()
    assert till.ledger == [JOB] and await still_waiting(answer)
    gate.open(hit=False)
    assert (await answer).id == "ch_1"


async def test_a_server_that_goes_away_refuses_what_it_never_got(rig, channel, till):
    rig.add("partition", match={"method": "*/Charge"}, direction="request")
    held = call(channel, "Charge")
    await eventually(lambda: rig.hits["partition"])
    await call(channel, "GetEcho")
    till.server.stop(60)
    assert (await held, till.ledger) == ("UNAVAILABLE", [])


async def test_a_delayed_reply_arrives_although_its_server_has_closed(rig, channel, till):
    rig.add("partition", match={"method": "*/Charge"}, direction="reply")
    answer = call(channel, "Charge")
    await eventually(lambda: rig.hits["partition"])
    await asyncio.to_thread(till.server.stop(0).wait)
    assert await still_waiting(answer)
    rig.remove("partition")
    assert (await answer).id == "ch_1"


async def test_plain_http2_meets_an_http_links_faults(open_link, till):
    rig = await open_link("http", till.address)
    rig.add("error", status=402, body="pay first", match={"method": "GET", "path": "/café"})
    async with httpx.AsyncClient(http1=False, http2=True, trust_env=False) as client:
        reply = await client.get(f"http://{rig.address}/café")
    assert (reply.http_version, reply.status_code, reply.text) == ("HTTP/2", 402, "pay first")


@workflow.defn
class Pay:
    @workflow.run
    async def run(self) -> int:
        return await workflow.execute_activity("pay", start_to_close_timeout=timedelta(seconds=3))


async def test_a_lost_completion_has_temporal_run_the_activity_again(open_link, temporal):
    @activity.defn
    async def pay() -> int:
        return activity.info().attempt

    rig, queue = await open_link("grpc", temporal.address), uuid.uuid4().hex
    rig.record_calls()
    rig.add("drop_reply", match={"method": "*/RespondActivityTaskCompleted"}, direction="request", max_hits=1)
    client = await Client.connect(rig.address)
    async with Worker(
        client, task_queue=queue, workflows=[Pay], activities=[pay], workflow_runner=UnsandboxedWorkflowRunner()
    ):
        assert await client.execute_workflow(Pay.run, id=JOB, task_queue=queue) >= 2
        rig.remove("drop_reply")
    assert [hit.job for hit in rig.hits["drop_reply"]] == [JOB]
    assert {it.job for it in rig.calls if it.queue == "delivers"} == {JOB}
