import asyncio
import json
import time
import uuid

import nats as nats_client
import pytest
from nats.errors import NoRespondersError

from support.links import PREFIX, Gate, eventually, serving, still_waiting
from support.scripts import Script, run

JOB = f"{PREFIX}-0-12".encode()


@pytest.fixture
async def rig(open_link, nats):
    return await open_link("nats", nats.address)


@pytest.fixture
async def errors():
    return []


@pytest.fixture
async def client(rig, errors):
    async def note(error):
        errors.append(error)

    client = await nats_client.connect(rig.address, allow_reconnect=False, error_cb=note, connect_timeout=60)
    yield client
    await client.close()


@pytest.fixture
async def direct(nats):
    client = await nats_client.connect(nats.url, connect_timeout=60)
    yield client
    await client.close()


@pytest.fixture
def name():
    """Letters only, so that it does not look like an id."""
    return "s" + "".join(chr(97 + byte % 26) for byte in uuid.uuid4().bytes)


@pytest.fixture
async def stream(direct, name):
    jetstream = direct.jetstream(timeout=60)
    await jetstream.add_stream(name=name, subjects=[f"{name}.>"], storage="memory")
    yield jetstream
    await jetstream.delete_stream(name)


async def listen(client, subject):
    received = []

    async def note(message):
        received.append(message.data)

    await client.subscribe(subject, cb=note)
    await settled(client)
    return received


async def settled(client):
    # nats-py sends a PING ahead of what it has buffered, so one flush proves nothing.
    await client.flush(60)
    await client.flush(60)


async def stored(stream, name):
    return (await stream.stream_info(name)).state.messages


async def test_latency_delays_the_publishes_on_one_subject_and_keeps_their_order(rig, client, direct, name):
    received = await listen(direct, f"{name}.*")
    rig.add("latency", delay="1h", jitter="10m", match={"subject": f"{name}.slow"})
    for subject, body in ("slow", JOB), ("slow", b"2"), ("slow", b"3"), ("fast", b"4"):
        await client.publish(f"{name}.{subject}", body)
    await eventually(lambda: received)
    assert (received, rig.link.held) == ([b"4"], 3)
    assert rig.named("latency")[0] == (f"publish {name}.slow", JOB.decode())
    await client.close()
    rig.remove("latency")
    await eventually(lambda: received == [b"4", JOB, b"2", b"3"])
    await eventually(lambda: rig.link.connections == 0)


async def test_latency_on_the_whole_link_delays_pings_without_counting_them(rig, client, stream, name):
    rig.add("latency", delay="50ms")
    started = time.monotonic()
    await client.flush(60)
    await client.jetstream(timeout=60).publish(f"{name}.a")
    assert time.monotonic() - started >= 0.1
    assert rig.named("latency") == [(f"publish {name}.a", None)]


async def test_a_publish_acknowledgement_is_dropped_after_the_stream_has_the_message(rig, client, stream, name):
    rig.add("drop_reply", match={"subject": f"{name}.>"}, max_hits=1)
    first = asyncio.create_task(client.jetstream(timeout=200).publish(f"{name}.a", JOB))
    await eventually(lambda: rig.hits["drop_reply"])
    assert (await client.jetstream(timeout=60).publish(f"{name}.a", JOB)).seq == 2
    assert not first.done()
    assert rig.named("drop_reply") == [(f"publish {name}.a", JOB.decode())]
    first.cancel()


@pytest.mark.parametrize("by", ["ack", "delivery"])
async def test_a_dropped_consumer_ack_leaves_the_message_pending(rig, client, stream, name, by):
    consumer = await client.jetstream(timeout=60).pull_subscribe(f"{name}.a", durable="worker")
    if by == "ack":
        rig.add("drop_reply", match={"subject": f"$JS.ACK.{name}.worker.*"}, max_hits=1)
    else:
        rig.add("drop_reply", match={"subject": f"{name}.a"}, direction="request", max_hits=1)
    await stream.publish(f"{name}.a", JOB)
    await stream.publish(f"{name}.a", b"second")
    await (await consumer.fetch(1, 60))[0].ack()
    await (await consumer.fetch(1, 60))[0].ack_sync(60)
    assert (await consumer.consumer_info()).ack_floor.stream_seq == 0
    assert [hit.job for hit in rig.hits["drop_reply"]] == [JOB.decode()]


async def test_a_delivery_is_duplicated_and_the_protocols_own_talk_is_not(rig, client, stream, name):
    rig.add("duplicate")
    jetstream = client.jetstream(timeout=60)
    subscription = await jetstream.subscribe(f"{name}.a")
    await jetstream.publish(f"{name}.a", JOB, headers={"a": "b"})
    copies = [await subscription.next_msg(60), await subscription.next_msg(60)]
    assert [(copy.data, copy.headers, copy.metadata.sequence.stream) for copy in copies] == [(JOB, {"a": "b"}, 1)] * 2
    assert rig.named("duplicate") == [(f"deliver {name}.a", JOB.decode())]


async def test_deliveries_are_reordered_and_the_last_one_held_goes_at_rollback(rig, client, direct, name):
    received = await listen(client, name)
    rig.add("reorder")
    for body in b"12345":
        await direct.publish(name, bytes([body]))
    await eventually(lambda: len(received) == 4 and rig.link.held == 1)
    rig.remove("reorder")
    await eventually(lambda: len(received) == 5)
    assert (b"".join(received), len(rig.hits["reorder"])) == (b"21435", 2)


async def test_rewrite_changes_deliveries_and_replies_but_not_a_streams_answers(rig, client, direct, stream, name):
    async def quote(request):
        await request.respond(b'{"price": 1}')

    await direct.subscribe(f"quote.{name}", cb=quote)
    await settled(direct)
    subscription = await client.subscribe(f"{name}.a")
    rig.add("rewrite", rename={"price": "cost"}, set={"seq": 99}, match={"subject": f"*{name}*"})
    assert (await client.jetstream(timeout=60).publish(f"{name}.a", b'{"price":2}', headers={"h": "1"})).seq == 1
    delivery = await subscription.next_msg(60)
    assert (json.loads(delivery.data), delivery.headers) == ({"cost": 2, "seq": 99}, {"h": "1"})
    assert json.loads((await client.request(f"quote.{name}", timeout=60)).data) == {"cost": 1, "seq": 99}


async def test_an_error_is_no_responders_to_a_request_and_a_denial_to_a_publish(rig, client, errors, stream, name):
    rig.add("error", match={"header": {"kind": "bad"}})
    with pytest.raises(NoRespondersError):
        await client.request(f"{name}.a", headers={"Kind": "bad"}, timeout=60)
    await client.publish(f"{name}.a", headers={"Kind": "bad"})
    await eventually(lambda: errors)
    assert "permissions violation" in str(errors[0])
    assert (await client.jetstream(timeout=60).publish(f"{name}.a")).seq == 1


async def test_after_write_fires_with_the_message_stored_and_its_acknowledgement_held(rig, client, stream, name):
    rig.trigger("after_write", gate := Gate(), subject=f"{name}.*")
    call = asyncio.create_task(client.jetstream(timeout=60).publish(f"{name}.a", JOB))
    _, hit = await gate.reached()
    assert (hit.job, await stored(stream, name)) == (JOB.decode(), 1)
    assert await still_waiting(call)
    gate.open(hit=True)
    assert (await call).seq == 1


async def test_after_a_plain_publish_nothing_more_passes_until_the_trigger_is_done(rig, client, direct, name):
    received = await listen(direct, f"{name}.*")
    rig.trigger("after_write", gate := Gate(), subject=f"{name}.a")
    await client.publish(f"{name}.a", b"1")
    await client.publish(f"{name}.b", b"2")
    await gate.reached()
    flush = asyncio.create_task(client.flush(60))
    await eventually(lambda: received)
    assert await still_waiting(flush)
    assert received == [b"1"]
    gate.open(hit=False)
    await flush
    await eventually(lambda: received == [b"1", b"2"])


async def test_a_kill_before_the_write_keeps_it_from_the_stream(rig, client, stream, name):
    rig.trigger("before_write", gate := Gate(), client="dies")
    await client.publish(f"{name}.a")
    await gate.reached()
    gate.open(hit=True)
    await eventually(lambda: client.is_closed)
    assert (await stream.publish(f"{name}.a")).seq == 1


async def test_writes_are_learnt_without_the_protocols_noise(rig, client, stream, name):
    rig.link.watch(PREFIX, sightings=True, writes=lambda peer: "agent")
    jetstream = client.jetstream(timeout=60)
    consumer = await jetstream.pull_subscribe(f"{name}.>", durable="worker")
    for index in range(3):
        await jetstream.publish(f"{name}.order.{index}.paid", JOB, headers={"x-deadline-ms": "250"})
        [message] = await consumer.fetch(1, 60)
        await message.in_progress()
        await message.ack_sync(60)
    traffic = rig.link.drain()
    assert {(write.match.subject, write.count, *write.processes) for write in traffic.writes} == {
        (f"{name}.order.*.paid", 3, "agent"),
        (f"$JS.ACK.{name}.worker.*", 3, "agent"),
    }
    assert [each.deadline for each in traffic.sightings] == [0.25] * 3
    assert (traffic.requests, len(traffic.round_trips)) == (3, 3)


async def test_advertised_addresses_are_withheld_in_first_and_later_infos(open_link):
    async def clustered(reader, writer):
        writer.write(b'INFO {"port":1,"connect_urls":["127.0.0.1:1"]} \r\nPING\r\nINFO {"ws_connect_urls":["a"]}\r\n')

    async with serving(clustered) as address:
        reader, _writer = await (await open_link("nats", address)).connect()
        assert await reader.read() == b'INFO {"port":1}\r\nPING\r\nINFO {}\r\n'


async def test_rewrite_keeps_text_that_is_not_ascii_at_its_size(rig, client, direct, name):
    received = await listen(client, name)
    rig.add("rewrite", set={"n": 1})
    await direct.publish(name, '{"note":"{}","odd":"\\ud800"}'.replace("{}", "茶" * 300_000).encode())
    [data] = await eventually(lambda: received)
    assert json.loads(data) == {"note": "茶" * 300_000, "odd": "\ud800", "n": 1}
    assert len(data) < 900_100


async def test_a_services_error_is_no_write(rig, client, direct, name):
    async def serve(message):
        await direct.publish(message.reply, headers={"Nats-Service-Error": "no stock"} if message.data else None)

    await direct.subscribe(name, cb=serve)
    await direct.flush(60)
    rig.trigger("after_write", gate := Gate())
    await client.request(name, b"bad", timeout=60)
    assert gate.calls.empty()
    answer = asyncio.create_task(client.request(name, timeout=60))
    await gate.reached()
    gate.open(hit=False)
    await answer


@pytest.mark.parametrize("subject", ["$JS.ACK.orders.pay.1.2.3.4.5", "$JS.ACK._.hash.orders.pay.1.2.3.4.5"])
async def test_an_ack_is_selected_by_its_stream_in_both_forms_of_its_subject(rig, client, subject):
    rig.add("drop_reply", match={"subject": "$JS.ACK.orders.pay.*"})
    await client.publish(subject, b"+ACK")
    await client.flush(60)
    assert len(rig.hits["drop_reply"]) == 1


async def test_a_cluster_behind_a_tcp_link_is_noticed(open_link):
    async def greet(reader, writer):
        writer.write(b'INFO {"connect_urls":["10.0.0.2:4222"]}\r\n')

    async with serving(greet) as address:
        rig = await open_link("tcp", address)
        await rig.listen_only()
    script = Script(expect=["success_rate >= 90%"])
    script.add(rig.link.drain().model_copy(update={"at": script.now}))
    assert "link it leads to a NATS cluster" in run(script=script).reason
