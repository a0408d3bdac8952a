"""What every kind of source and probe must do. A new kind needs an entry in EXAMPLES."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import aiokafka
import nats
import pytest
import redis
from aiohttp import web

from drillyard.activities.sources import reader as reader_module
from drillyard.activities.sources.kinds import PROBES, SOURCES
from drillyard.activities.sources.reader import Reader
from drillyard.errors import Unavailable
from drillyard.spec.kinds import RunsOn
from drillyard.spec.registry import Registry
from drillyard.spec.sources import Probe, Source
from drillyard.targets.injector.control.reads import OPENERS
from support.kinds import Setup, running_prometheus
from support.servers import free_port
from support.sources import rows

ROWS = [{"order": "a"}, {"order": "b"}]
VALUE = 2
PASSWORD = "hunter2"


@dataclass(frozen=True)
class Example:
    working: Callable
    """Async. Takes a `Setup`, and gives settings that read as ROWS for a source, or as VALUE for a probe."""
    unreachable: Callable
    """Takes an address at which nothing listens, and gives settings that cannot be read."""


async def file_rows(setup):
    (setup.folder / "ledger.csv").write_text("order\na\nb\n")
    return "ledger.csv"


def sql(query):
    async def working(setup):
        return {"dsn": setup.fixture("postgres").dsn, "query": query}

    return Example(working, lambda address: {"dsn": f"postgresql://app:{PASSWORD}@{address}/shop", "query": query})


def http(reply):
    async def answer(_request):
        return web.json_response({"data": reply})

    async def working(setup):
        return {"url": await setup.http_server(answer), "path": "$.data"}

    return Example(working, lambda address: {"url": f"http://app:{PASSWORD}@{address}/"})


def command(output):
    async def working(_setup):
        return ["echo", json.dumps(output)]

    return Example(working, lambda _: ["./absent", "--password", PASSWORD])


async def prometheus_value(setup):
    return {"url": setup.stack.enter_context(running_prometheus(setup.folder)), "query": f"vector({VALUE})"}


async def jetstream_backlog(setup):
    url, name = setup.fixture("nats").url, uuid.uuid4().hex
    async with await nats.connect(url) as client:
        jetstream = client.jetstream(timeout=60)
        await jetstream.add_stream(name=name, subjects=[name])
        for _ in range(VALUE):
            await jetstream.publish(name, b"order")
        await jetstream.add_consumer(name, durable_name="workers")
    return {"url": url, "stream": name, "consumer": "workers"}


async def kafka_lag(setup):
    address, name = setup.fixture("kafka").address, uuid.uuid4().hex
    async with aiokafka.AIOKafkaProducer(bootstrap_servers=address) as producer:
        for partition in *[0] * VALUE, 1:
            await producer.send_and_wait(name, b"order", partition=partition)
    async with aiokafka.AIOKafkaConsumer(bootstrap_servers=address, group_id=name, enable_auto_commit=False) as group:
        group.assign([first := aiokafka.TopicPartition(name, 0)])
        await group.commit({first: 1})
    return {"brokers": address, "topic": name, "group": name}


def redis_list(*command):
    async def working(setup):
        url, key = f"redis://{setup.fixture('redis_server').address}", uuid.uuid4().hex
        with redis.from_url(url) as client:
            client.rpush(key, *map(json.dumps, ROWS))
        return {"url": url, "command": [command[0], key, *command[1:]]}

    return Example(working, lambda address: {"url": f"redis://:{PASSWORD}@{address}", "command": [command[0], "key"]})


EXAMPLES = {
    (Source, "redis"): redis_list("LRANGE", "0", "-1"),
    (Probe, "redis"): redis_list("LLEN"),
    (Probe, "kafka"): Example(kafka_lag, lambda address: {"brokers": address, "topic": "orders", "group": "workers"}),
    (Source, "file"): Example(file_rows, lambda _: "absent.csv"),
    (Source, "sql"): sql("""select unnest(array['a', 'b']) as "order" """),
    (Source, "http"): http(ROWS),
    (Source, "command"): command(ROWS),
    (Probe, "sql"): sql(f"select {VALUE}"),
    (Probe, "http"): http(VALUE),
    (Probe, "command"): command(VALUE),
    (Probe, "prometheus"): Example(prometheus_value, lambda address: {"url": f"http://{address}", "query": "up"}),
    (Probe, "jetstream"): Example(
        jetstream_backlog, lambda address: {"url": f"nats://app:{PASSWORD}@{address}", "stream": "s", "consumer": "c"}
    ),
}
DECLARED = {(model, kind): runs_on for model in (Source, Probe) for kind, runs_on in model.kinds().items()}
every_kind = pytest.mark.parametrize(("model", "kind"), DECLARED, ids=lambda each: getattr(each, "__name__", each))


@pytest.fixture
async def setup(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reader_module, "PROBE_TIMEOUT", 60)
    setup = Setup(request, tmp_path)
    async with setup.stack:
        yield setup


async def read(setup, model, kind, settings):
    bench = await setup.bench(DECLARED[model, kind])
    if model is Source:
        target = bench.target(effects={"it": {kind: settings, "job_id": "order"}})
    else:
        target = bench.target(probes={"it": {kind: settings}})
    reader = Reader(Registry(bench.host.registry).get(target.name), partial(bench.client.read_into, target.name), 0)
    setup.stack.push_async_callback(reader.aclose)
    return await (rows(reader, "effects", "it") if model is Source else reader.probe("it"))


def test_the_declared_kinds_are_those_that_are_implemented_and_have_an_example():
    assert SOURCES.keys() == Source.kinds().keys()
    assert PROBES.keys() == Probe.kinds().keys()
    assert OPENERS.keys() == {kind for (_, kind), runs_on in DECLARED.items() if runs_on is RunsOn.INJECTOR}
    assert EXAMPLES.keys() == DECLARED.keys()


@every_kind
async def test_a_kind_reads_its_example(setup, model, kind):
    settings = await EXAMPLES[model, kind].working(setup)

    assert await read(setup, model, kind, settings) == (ROWS if model is Source else VALUE)


@every_kind
async def test_what_cannot_be_reached_is_named_with_a_cause_and_without_its_password(setup, model, kind):
    settings = EXAMPLES[model, kind].unreachable(f"127.0.0.1:{free_port()}")

    with pytest.raises(Unavailable, match=r"^(effects\.|probe )it\b.* cannot be read: \S+ \S+") as caught:
        await read(setup, model, kind, settings)

    assert PASSWORD not in str(caught.value)
    assert "no answer within" not in str(caught.value)
