"""An upstream for each protocol whose own records say which of `writer.py`'s writes took effect."""

import asyncio
import contextlib
import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

import asyncpg
import nats
import pika
import redis.asyncio
from aiohttp import web

from support.injector import eventually
from support.links import output_of
from support.programs import program
from support.servers import free_port
from support.till import running_till


@dataclass
class Upstream:
    protocol: str
    address: str
    name: str
    keys: object
    """An async function that gives every key written so far."""
    password: str = "unused"
    client: tuple = ()
    """A program that makes each write in place of Python's client. `{link}`, `{port}` and `{name}` are filled in."""

    def target(self, bench, replicas, **more):
        link = {"protocol": self.protocol, "listen": f"127.0.0.1:{free_port()}", "upstream": self.address}
        script = str(Path(__file__).with_name("writer.py"))
        worker = {"command": [sys.executable, "-P", script, self.protocol, link["listen"], self.name]}
        values = {"link": link["listen"], "port": link["listen"].partition(":")[2], "name": self.name}
        worker["command"] += [str(word).format(**values) for word in self.client]
        processes = {"worker": {**worker, "replicas": replicas}, **more.pop("processes", {})}
        content = {"links": {"up": link}, "processes": processes, "env": {"PGPASSWORD": "${PASSWORD}"}, **more}
        return bench.target({"PASSWORD": self.password}, **content)

    async def unheard(self, bench, pids):
        """For each process, how many more of its writes took effect than it heard of."""
        writers = [int(key.split("-")[0]) for key in await self.keys()]
        return [writers.count(pid) - heard(bench, pid) for pid in pids]


def heard(bench, pid):
    path = bench.folder / f"heard-{pid}"
    return path.stat().st_size if path.exists() else 0


async def writing(bench, target):
    """The workers' pids, once each has been answered."""

    async def all_heard():
        pids = await bench.pids(target)
        return all(heard(bench, pid) for pid in pids) and pids

    return await eventually(all_heard)


@contextlib.asynccontextmanager
async def http_upstream(_=None):
    written = []

    async def take(request):
        written.append(await request.text())
        return web.Response(status=204)

    async def keys():
        return written

    app, port = web.Application(), free_port()
    app.router.add_post("/writes", take)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield Upstream("http", f"127.0.0.1:{port}", "writes", keys)
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def nats_upstream(server):
    name, client = f"writes{secrets.token_hex(4)}", await nats.connect(server.url, connect_timeout=60)
    stream, written = client.jetstream(timeout=60), []
    await stream.add_stream(name=name, subjects=[name])

    async def keys():
        for sequence in range(len(written), (await stream.stream_info(name)).state.last_seq):
            written.append((await stream.get_msg(name, sequence + 1)).data.decode())
        return written

    try:
        yield Upstream("nats", server.address, name, keys)
    finally:
        await client.close()


@contextlib.asynccontextmanager
async def postgres_upstream(server):
    name, connection = f"writes{secrets.token_hex(4)}", await asyncpg.connect(server.dsn)
    await connection.execute(f"create table {name} (key text)")

    async def keys():
        return [key for (key,) in await connection.fetch(f"select key from {name}")]

    try:
        yield Upstream("postgres", server.address, name, keys, server.password)
    finally:
        await connection.close()


@contextlib.asynccontextmanager
async def grpc_upstream(_=None):
    async def keys():
        return till.ledger

    with running_till() as till:
        yield Upstream("grpc", till.address, "writes", keys)


@contextlib.asynccontextmanager
async def redis_upstream(server):
    name = f"writes{secrets.token_hex(4)}"
    async with redis.asyncio.from_url(f"redis://{server.address}", decode_responses=True) as client:
        yield Upstream("redis", server.address, name, lambda: client.lrange(name, 0, -1))


@contextlib.asynccontextmanager
async def amqp_upstream(server):
    name, written = f"writes{secrets.token_hex(4)}", []

    def take():
        with pika.BlockingConnection(pika.URLParameters(f"amqp://{server.address}")) as connection:
            channel = connection.channel()
            channel.queue_declare(name, durable=True)
            written.extend(it.decode() for it in iter(lambda: channel.basic_get(name, auto_ack=True)[2], None))
        return written

    take()
    yield Upstream("amqp", server.address, name, lambda: asyncio.to_thread(take))


@contextlib.asynccontextmanager
async def kafka_upstream(server):
    name = f"writes{secrets.token_hex(4)}"

    async def keys():
        return (await output_of(program("kcat"), "-Cqe", "-b", server.address, "-t", name)).split()

    yield Upstream("kafka", server.address, name, keys)


UPSTREAMS = {
    "http": http_upstream,
    "nats": nats_upstream,
    "postgres": postgres_upstream,
    "grpc": grpc_upstream,
    "redis": redis_upstream,
    "amqp": amqp_upstream,
    "kafka": kafka_upstream,
}
SERVERS = {"nats": "nats", "postgres": "postgres", "redis": "redis_server", "amqp": "rabbitmq", "kafka": "kafka"}
"""The fixture that each needs."""
