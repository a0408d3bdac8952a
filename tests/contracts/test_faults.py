"""What every registered fault and protocol must do. A new kind fails here until it has an example."""

import asyncio
import contextlib
import json
import uuid
from functools import partial
from pathlib import Path

import aiohttp
import aiokafka
import asyncpg
import grpc
import nats as nats_client
import pika
import pytest
import redis.asyncio as redis
from aiohttp import web
from pydantic import TypeAdapter

from drillyard.spec import policy
from drillyard.spec.drill import Drill
from drillyard.spec.fault_validation import fault_problems
from drillyard.spec.faults import FAULTS, Fault, LinkFault, Match
from drillyard.spec.protocols import BYTE_OUTCOMES, PROTOCOLS
from drillyard.spec.target import Target
from drillyard.targets.injector.faults.host import HOST_FAULTS
from drillyard.targets.injector.faults.link import LINK_FAULTS
from drillyard.targets.injector.protocols import READERS, reader_of
from support.links import Rig, eventually, serving
from support.till import OPTIONS, Note, method, running_till

EXAMPLES = {
    "latency": {"link": "it", "delay": "1ms"},
    "partition": {"link": "it"},
    "reset": {"link": "it"},
    "bandwidth": {"link": "it", "rate": "1B/s"},
    "slice": {"link": "it", "size": 4, "pause": "1ms"},
    "error": {"link": "it"},
    "drop_reply": {"link": "it"},
    "duplicate": {"link": "it"},
    "reorder": {"link": "it"},
    "rewrite": {"link": "it", "set": {"amount": 0}},
    "model": {"link": "it", "does": "overloaded"},
    "tool": {"link": "it", "does": "error"},
    "kill": {"process": "worker"},
    "pause": {"process": "worker"},
    "terminate": {"process": "worker"},
    "restart": {"process": "worker"},
    "cpu": {"process": "worker", "share": "20%"},
    "memory": {"process": "worker", "limit": "256MB"},
    "open_files": {"process": "worker"},
    "disk_full": {"process": "worker"},
    "clock": {"process": "worker", "offset": "-2h"},
    "dns": {"process": "worker"},
    "command": {"name": "freeze"},
    "experiment": {"name": "slow"},
}
# The target's owner wrote these and allowed them by name, so `limits` does not size them.
DECLARED_BY_THE_TARGET = {"command", "experiment"}

LINK_KINDS = [kind for kind, model in FAULTS.items() if issubclass(model, LinkFault)]
POSSIBLE = [
    (name, kind) for name in PROTOCOLS for kind in LINK_KINDS if FAULTS[kind].outcome in PROTOCOLS[name].outcomes
]
BODY = b'{"amount": 12}'
TOOL_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "pay", "arguments": json.loads(BODY)},
}
MODEL_CALL = {"model": "m", "messages": [{"role": "assistant"}, {"role": "tool", "name": "pay"}]}
OF_A_TOOL = {"rpc": "tools/call", "tool": "pay"}


@contextlib.asynccontextmanager
async def tcp_example(_servers):
    async def echo(reader, writer):
        writer.write(await reader.readexactly(len(BODY)))

    async def call(address):
        reader, writer = await asyncio.open_connection(*address.split(":"))
        with contextlib.closing(writer):
            writer.write(BODY)
            return await reader.readexactly(len(BODY))

    async with serving(echo) as address:
        yield address, call, {}


@contextlib.asynccontextmanager
async def http_example(_servers):
    async def echo(request):
        return web.json_response(await request.json())

    async def call(address):
        async with aiohttp.ClientSession(f"http://{address}") as client:
            for path, body in ("/chat/completions", MODEL_CALL), ("/mcp", TOOL_CALL), ("/pay", json.loads(BODY)):
                answer = await (await client.post(path, json=body)).read()
            return answer

    runner = web.ServerRunner(web.Server(echo, access_log=None), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield (
        f"127.0.0.1:{runner.addresses[0][1]}",
        call,
        {"method": "POST", "path": "/pay", "model": "m", "turn": 2, "after_tool": "pay", **OF_A_TOOL},
    )
    await runner.cleanup()


@contextlib.asynccontextmanager
async def nats_example(servers):
    subject = f"pay.{uuid.uuid4().hex}"

    async def echo(message):
        # A new message, and not a reply, so that the faults on deliveries meet one too.
        await message.respond(message.data)
        await service.publish(f"{subject}.done", message.data)

    async def call(address):
        client = nats_client.NATS()
        try:
            await client.connect(address, allow_reconnect=False, max_reconnect_attempts=1, connect_timeout=60)
            done = await client.subscribe(f"{subject}.done")
            await client.request(subject, BODY, timeout=60)
            return (await done.next_msg(timeout=60)).data
        finally:
            await client.close()

    service = await nats_client.connect(servers("nats").url, connect_timeout=60)
    await service.subscribe(subject, cb=echo)
    await service.flush()
    yield servers("nats").address, call, {"subject": subject}
    await service.close()


@contextlib.asynccontextmanager
async def postgres_example(servers):
    postgres = servers("postgres")

    async def call(address):
        client = await asyncpg.connect(postgres.dsn.replace(postgres.address, address), ssl=False)
        try:
            return (await client.fetchval("select $1::text", BODY.decode())).encode()
        finally:
            client.terminate()

    yield postgres.address, call, {"sql": "select*"}


@contextlib.asynccontextmanager
async def mcp_stdio_example(_servers):
    async def echo(reader, writer):
        await reader.readline()
        async for line in reader:
            request = json.loads(line)
            writer.write(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": request["params"]}).encode() + b"\n"
            )

    async def call(address):
        reader, writer = await asyncio.open_connection(*address.split(":"))
        with contextlib.closing(writer):
            writer.write(f"drillyard-mcp {server.partition(':')[2]} password\n{json.dumps(TOOL_CALL)}\n".encode())
            return json.dumps(json.loads(await reader.readline())["result"]["arguments"])

    async with serving(echo) as server:
        yield "till", call, OF_A_TOOL


@contextlib.asynccontextmanager
async def grpc_example(_servers):
    def call(address):
        with grpc.insecure_channel(address, OPTIONS) as channel:
            return method(channel, "GetEcho")(Note(text=BODY), 60).text

    with running_till() as till:
        yield till.address, partial(asyncio.to_thread, call), {"method": "shop.Till/*", "path": "/shop.Till/GetEcho"}


@contextlib.asynccontextmanager
async def redis_example(servers):
    async def call(address):
        async with redis.from_url(f"redis://{address}", socket_timeout=60) as client:
            await client.set("pay", BODY)
            return await client.get("pay")

    yield servers("redis_server").address, call, {"command": "get", "key": "pay"}


@contextlib.asynccontextmanager
async def amqp_example(servers):
    def call(address):
        with pika.BlockingConnection(pika.URLParameters(f"amqp://{address}")) as connection:
            channel, queue = connection.channel(), f"pay.{uuid.uuid4().hex}"
            channel.confirm_delivery()
            channel.queue_declare(queue, exclusive=True)
            channel.queue_bind(queue, "amq.direct")
            channel.basic_publish("amq.direct", queue, BODY)
            return channel.basic_get(queue, auto_ack=True)[2]

    match = {"exchange": "amq.direct", "routing_key": "pay.*", "queue": "pay.*"}
    yield servers("rabbitmq").address, partial(asyncio.to_thread, call), match


@contextlib.asynccontextmanager
async def kafka_example(servers):
    async def call(address):
        topic = f"pay.{uuid.uuid4().hex}"
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=address) as producer:
            await producer.send_and_wait(topic, BODY)
        async with aiokafka.AIOKafkaConsumer(
            topic, bootstrap_servers=address, auto_offset_reset="earliest"
        ) as consumer:
            return (await consumer.getone()).value

    yield servers("kafka").address, call, {"command": "fetch", "topic": "pay.*"}


CLIENTS = {
    "grpc": grpc_example,
    "redis": redis_example,
    "amqp": amqp_example,
    "kafka": kafka_example,
    "mcp-stdio": mcp_stdio_example,
    "tcp": tcp_example,
    "http": http_example,
    "nats": nats_example,
    "postgres": postgres_example,
}
"""Each gives a real upstream, a call that has BODY echoed through an address, and a match on each own field."""


def example(kind):
    return TypeAdapter(Fault).validate_python({"kind": kind, **EXAMPLES[kind]})


def target(protocol="http", **more):
    return Target(
        name="shop",
        links={
            "it": {
                "protocol": protocol,
                "listen": "127.0.0.1:1",
                "upstream": "till" if protocol == "mcp-stdio" else "127.0.0.1:2",
            }
        },
        processes={"worker": {"command": ["true"]}},
        commands={"freeze": {"inject": ["true"], "undo": ["true"]}},
        experiments={"slow": {"manifest": "slow.yaml"}},
        **more,
    )


@pytest.fixture
def servers(request):
    return request.getfixturevalue


def test_every_described_kind_is_implemented_and_has_an_example():
    assert set(LINK_FAULTS) == {FAULTS[kind] for kind in LINK_KINDS}
    assert set(HOST_FAULTS) == FAULTS.keys() - LINK_KINDS
    assert all(set(it) == set(getattr(FAULTS[kind], "backends", ["process"])) for kind, it in HOST_FAULTS.items())
    assert set(EXAMPLES) == set(FAULTS)
    assert set(READERS) == set(PROTOCOLS) == set(CLIENTS)


def test_every_match_field_belongs_to_a_protocol():
    assert {field for protocol in PROTOCOLS.values() for field in protocol.match_fields} == set(Match.model_fields)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_protocol_takes_the_faults_on_bytes(name):
    assert BYTE_OUTCOMES.keys() <= PROTOCOLS[name].outcomes.keys()
    assert reader_of(name).opaque != PROTOCOLS[name].reads_messages


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_described_and_documented(kind):
    fault = example(kind)

    assert type(fault).__doc__
    assert kind in str(fault) and fault.subject in str(fault)
    assert f"`{kind}`" in (Path(__file__).parents[2] / "docs" / "faults.md").read_text()


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_needs_its_subject_in_the_target(kind):
    fault = example(kind)

    assert list(fault_problems(fault, target())) == []
    assert [at for at, _ in fault_problems(fault, Target(name="empty"))] == [(fault.subject_field,)]


@pytest.mark.parametrize("kind", sorted(FAULTS.keys() - DECLARED_BY_THE_TARGET))
def test_no_fault_escapes_the_limits(kind):
    drill = Drill(name="it", target="shop", stages=[{"name": "it", "faults": [example(kind)]}])

    assert not list(policy.standing_objections(drill, target()))
    assert list(policy.standing_objections(drill, target(limits={"share": "1%", "replicas_down": 0})))


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("kind", LINK_KINDS)
def test_a_fault_is_refused_on_a_protocol_that_cannot_do_it(name, kind):
    refused = [at for at, _ in fault_problems(example(kind), target(name))]

    assert refused == ([] if (name, kind) in POSSIBLE else [("kind",)])


@contextlib.asynccontextmanager
async def linked(name, servers):
    async with CLIENTS[name](servers) as (upstream, call, match):
        rig = Rig(name, upstream)
        await rig.link.start()
        try:
            yield rig, call, match
        finally:
            await rig.link.close()


@pytest.mark.parametrize(("name", "kind"), POSSIBLE)
async def test_a_link_fault_hits_a_real_client_and_leaves_nothing_behind(name, kind, servers):
    async with linked(name, servers) as (rig, call, _):
        settings = {field: value for field, value in EXAMPLES[kind].items() if field != "link"}
        rig.add(kind, **settings)
        # Two, since one request may have to overtake another.
        calls = [asyncio.create_task(call(rig.address)) for _ in range(2)]
        await eventually(lambda: rig.hits[kind])

        rig.remove(kind)
        hits = len(rig.hits[kind])
        for each in calls:
            each.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

        assert json.loads(await call(rig.address)) == json.loads(BODY)
        assert len(rig.hits[kind]) == hits
        await eventually(lambda: rig.link.held == 0)


@pytest.mark.parametrize(
    ("name", "field"), [(name, field) for name, each in PROTOCOLS.items() for field in each.own_match_fields]
)
async def test_a_match_field_selects_what_it_names_and_nothing_else(name, field, servers):
    async with linked(name, servers) as (rig, call, match):
        rig.add("latency", key="named", delay="1ms", match={field: match[field]})
        rig.add("latency", key="other", delay="1ms", match={field: "9"})

        await call(rig.address)

        assert rig.hits["named"] and not rig.hits["other"]
