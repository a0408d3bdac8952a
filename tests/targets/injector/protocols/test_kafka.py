import asyncio
import uuid

import aiokafka
import confluent_kafka
import pytest

from support.links import PREFIX, Gate, output_of, still_waiting
from support.programs import program

JOB = f"{PREFIX}-0-12"


@pytest.fixture
async def rig(open_link, kafka):
    return await open_link("kafka", kafka.address)


@pytest.fixture
def topic():
    return f"orders.{uuid.uuid4().hex}"


def produce(server, topic, values, **settings):
    """One to each partition in turn. Gives each one's error or offset."""

    def run():
        producer, results = (
            confluent_kafka.Producer({"bootstrap.servers": server.address, "log_level": 0, **settings}),
            {},
        )
        for at, value in enumerate(values):

            def note(error, message, at=at):
                results[at] = error.name() if error else message.offset()

            producer.produce(topic, value, b"key", at % 4, on_delivery=note, headers={"region": "eu"})
        producer.flush(60)
        producer.close()
        return [results[at] for at in range(len(values))]

    return asyncio.ensure_future(asyncio.to_thread(run))


async def stored(server, topic):
    return sorted(
        (
            await output_of(program("kcat"), "-Cqe", "-b", server.address, "-t", topic, "-X", "fetch.wait.max.ms=10")
        ).split()
    )


def consumer_of(server, topic):
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": server.address,
            "group.id": topic,
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
            "log_level": 0,
        }
    )
    consumer.assign([confluent_kafka.TopicPartition(topic, at, 0) for at in range(4)])
    return consumer


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_librdkafka_sees_no_difference_and_reaches_every_broker_through_the_link(rig, kafka, topic, compression):
    rig.record_calls()
    rig.add("error", match={"topic": "never"})
    values = [f"{PREFIX}-0-{number}:{'x' * 500}" for number in range(8)]
    offsets = [
        await produce(it, f"{topic}{it.port}", values, **{"compression.type": compression}) for it in (rig, kafka)
    ]
    assert offsets[0] == offsets[1]
    assert await stored(rig, f"{topic}{rig.port}") == await stored(kafka, f"{topic}{kafka.port}") == values
    assert sorted((it.job, it.queue) for it in rig.calls) == [
        (value.partition(":")[0], queue) for value in values for queue in ("consumed", "delivers")
    ]


async def test_aiokafka_sees_no_difference(rig, kafka, topic):
    rig.record_calls()
    said = []
    for server in rig, kafka:
        name = f"{topic}{server.port}"
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=server.address, enable_idempotence=True) as producer:
            offsets = [(await producer.send_and_wait(name, JOB.encode(), partition=at)).offset for at in range(4)]
        async with aiokafka.AIOKafkaConsumer(
            name, bootstrap_servers=server.address, auto_offset_reset="earliest"
        ) as consumer:
            records = [await consumer.getone() for _ in range(4)]
        said.append((offsets, sorted((it.partition, it.offset, it.value) for it in records)))
    assert said[0] == said[1]
    assert len({it.key for it in rig.calls if it.write} - {None}) == 4


async def test_an_error_is_the_brokers_own(rig, kafka, topic):
    rig.add(
        "error", code="NOT_ENOUGH_REPLICAS", match={"command": "produce", "body": "bad", "header": {"region": "e*"}}
    )
    assert await produce(rig, topic, ["bad"], retries=0) == ["NOT_ENOUGH_REPLICAS"]
    assert await produce(rig, topic, ["good"], retries=0) == [0]
    assert await stored(kafka, topic) == ["good"]


async def test_a_lost_answer_has_a_plain_producer_write_twice(rig, kafka, topic):
    rig.add("drop_reply", match={"command": "produce"}, reset_after="0s", per_job=1)
    await produce(rig, topic, [JOB])
    assert (await stored(kafka, topic), rig.named("drop_reply")) == ([JOB, JOB], [(f"produce {topic}", JOB)])


@pytest.mark.parametrize("command", ["fetch", "commit"])
async def test_a_consumer_meets_an_error_and_goes_on(rig, kafka, topic, command):
    await produce(kafka, topic, [JOB])
    code = "NOT_LEADER_OR_FOLLOWER" if command == "fetch" else "REBALANCE_IN_PROGRESS"
    rig.add("error", code=code, match={"command": command, "topic": topic}, max_hits=1)

    def consume():
        consumer = consumer_of(rig, topic)
        message = consumer.poll(60)
        if command == "commit":
            with pytest.raises(confluent_kafka.KafkaException, match=code):
                consumer.commit(message, asynchronous=False)
        [done] = consumer.commit(message, asynchronous=False)
        consumer.close()
        return message.value(), done.offset

    assert (await asyncio.to_thread(consume), len(rig.hits["error"])) == ((JOB.encode(), 1), 1)


@pytest.mark.parametrize("acks", [1, 0])
async def test_a_trigger_fires_once_the_broker_has_the_record(rig, kafka, topic, acks):
    rig.trigger("after_write", gate := Gate())
    producing = produce(rig, topic, [JOB], acks=acks)
    await gate.reached()
    assert await stored(kafka, topic) == [JOB] and (not acks or await still_waiting(producing))
    gate.open(hit=False)
    await producing
