import asyncio
import contextlib
import json
import uuid

import pika
import pytest
from pika.exceptions import AMQPConnectionError, NackError, UnroutableError

from support.links import PREFIX, Gate, eventually, output_of, still_waiting
from support.programs import program

JOB = f"{PREFIX}-0-12"


@pytest.fixture
async def rig(open_link, rabbitmq):
    return await open_link("amqp", rabbitmq.address)


@contextlib.contextmanager
def channel_at(server, *, confirms=True, **options):
    connection = pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", server.port, **options))
    try:
        channel = connection.channel()
        if confirms:
            channel.confirm_delivery()
        yield channel
    finally:
        with contextlib.suppress(Exception):
            connection.close()


def through(server, work, **options):
    def run():
        with channel_at(server, **options) as channel:
            return work(channel)

    return asyncio.ensure_future(asyncio.to_thread(run))


@pytest.fixture
def queue(rabbitmq):
    with channel_at(rabbitmq) as channel:
        return channel.queue_declare(f"work.{uuid.uuid4().hex}", durable=True).method.queue


def drained(server, queue):
    def take(channel):
        return [it.decode() for it in iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None)]

    return through(server, take)


def conversation(channel, queue):
    properties = pika.BasicProperties(headers={"n": 1, "deep": {"a": [1, "é"]}}, message_id="m", priority=2)
    for body in b"", b"one", bytes(range(256)) * 2000:
        channel.basic_publish("", queue, body, properties)
    with pytest.raises(UnroutableError):
        channel.basic_publish("", "nowhere", b"x", mandatory=True)
    method, *first = channel.basic_get(queue)
    channel.basic_nack(method.delivery_tag, requeue=False)
    said = [first]
    for method, *rest in channel.consume(queue):
        said.append([method.delivery_tag, method.redelivered, *rest])
        if len(said) == 3:
            channel.basic_ack(method.delivery_tag, multiple=True)
            break
    channel.cancel()
    return said, channel.queue_declare(queue, passive=True).method.message_count


@pytest.mark.parametrize("watched", [False, True])
async def test_pika_sees_no_difference(rig, rabbitmq, queue, watched):
    if watched:
        rig.record_calls()
        rig.add("error", match={"routing_key": "never"})
    linked, direct = [await through(it, lambda channel: conversation(channel, queue)) for it in (rig, rabbitmq)]
    assert (linked, rig.link.drain().unread) == (direct, [])


async def test_the_c_client_sees_no_difference(rig, rabbitmq, queue):
    rig.record_calls()
    rig.add("error", match={"routing_key": "never"})
    said = []
    for it in rig, rabbitmq:
        url = f"--url=amqp://{it.address}"
        await output_of(program("amqp-publish"), url, "-r", queue, "-H", "a: b", stdin=f"{JOB} ".encode() * 30_000)
        said.append(await output_of(program("amqp-consume"), url, "-q", queue, "-c", "1", "cat"))
    assert said[0] == said[1] == f"{JOB} " * 30_000
    assert [(it.job, it.queue, it.outcome) for it in rig.calls] == [
        (JOB, "consumed", "accepted"),
        (JOB, "delivers", "accepted"),
    ]


async def test_an_error_is_a_nack_and_later_confirms_keep_their_numbers(rig, rabbitmq, queue):
    rig.add("error", match={"header": {"message-id": "bad"}})
    rig.add("duplicate", match={"body": "twice"})

    def publish(channel):
        channel.basic_publish("", queue, "one")
        with pytest.raises(NackError):
            channel.basic_publish("", queue, "refused", pika.BasicProperties(message_id="bad"))
        for body in "two", "twice", "three":
            channel.basic_publish("", queue, body)

    await through(rig, publish)
    assert sorted(await drained(rabbitmq, queue)) == ["one", "three", "twice", "twice", "two"]


async def test_heartbeats_go_on_while_a_message_is_held(rig, rabbitmq, queue):
    """The server gives up on a client after two missed heartbeats, and each is due after a second."""
    rig.add("latency", delay="4s", direction="request", match={"routing_key": "work.*"})
    await through(rig, lambda channel: channel.basic_publish("", queue, "late"), heartbeat=1)
    assert await drained(rabbitmq, queue) == ["late"]


async def test_a_lost_confirm_leaves_the_message_and_frees_the_client_at_the_rollback(rig, rabbitmq, queue):
    rig.add("drop_reply", match={"routing_key": queue})
    publishing = through(rig, lambda channel: channel.basic_publish("", queue, JOB))
    await eventually(lambda: rig.hits["drop_reply"])
    assert await drained(rabbitmq, queue) == [JOB] and await still_waiting(publishing)
    rig.remove("drop_reply")
    with pytest.raises(AMQPConnectionError):
        await publishing


async def test_a_lost_ack_has_the_message_delivered_again(rig, rabbitmq, queue):
    await through(rabbitmq, lambda channel: channel.basic_publish("", queue, JOB))
    rig.add("drop_reply", match={"queue": queue}, reset_after="0s", per_job=1)

    def consume(channel):
        method, _, _ = next(channel.consume(queue))
        channel.basic_ack(method.delivery_tag)
        channel.cancel()
        return method.redelivered

    with pytest.raises(AMQPConnectionError):
        await through(rig, consume)
    assert (await through(rig, consume), rig.named("drop_reply")) == (True, [(f"ack {queue}", JOB)])


@pytest.mark.parametrize("match", ["routing_key", "queue"])
async def test_rewrite_changes_a_body_of_several_frames(rig, queue, match):
    rig.add("rewrite", set={"n": 2}, match={match: queue}, direction="reply" if match == "queue" else None)
    await through(rig, lambda channel: channel.basic_publish("", queue, json.dumps({"n": 1, "pad": "x" * 300_000})))
    assert list(map(json.loads, await drained(rig, queue))) == [{"n": 2, "pad": "x" * 300_000}]


async def test_a_write_in_a_transaction_is_done_at_its_commit(rig, rabbitmq, queue):
    rig.trigger("after_write", gate := Gate())

    def publish(channel):
        channel.tx_select()
        for body, end in ("undone", channel.tx_rollback), (JOB, channel.tx_commit):
            channel.basic_publish("", queue, body)
            end()

    publishing = through(rig, publish, confirms=False)
    assert (await gate.reached())[1].job == JOB
    assert await drained(rabbitmq, queue) == [JOB] and await still_waiting(publishing)
    gate.open(hit=False)
    await publishing
