"""The monitor gives the mesh a clean start, opens its port once every process is up, and serves the gauges."""

import asyncio
import contextlib
import time
from pathlib import Path

import nats
from aiohttp import web
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StorageType, StreamConfig
from nats.js.errors import NotFoundError

from drillyard.targets.procurement.settings import ROLES, Settings, address
from drillyard.targets.procurement.store import connect


async def run(settings: Settings) -> None:
    bus = await nats.connect("nats://{}:{}".format(*address("nats")), max_reconnect_attempts=-1)
    monitor = Monitor(settings, bus.jetstream(timeout=30))
    await asyncio.start_server(monitor.attend, *address("roll_call"))
    await monitor.prepare()
    app = web.Application()
    app.add_routes([web.get("/stats", monitor.stats)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, *address("monitor")).start()
    await asyncio.Event().wait()


class Monitor:
    def __init__(self, settings: Settings, streams: JetStreamContext) -> None:
        self._settings, self._streams = settings, streams
        self._conditions: dict[str, str] = {}
        self._up: set[str] = set()
        self._counts = {"retries": 0, "stale_conflicts": 0}
        self._news, self._prepared = asyncio.Event(), asyncio.Event()
        self._first_word = b"go\n"

    async def prepare(self) -> None:
        expected = sum(self._settings.members.values())
        while len(self._conditions) < expected:
            await self._next_news()
        # If any process was running before this one, it is the monitor that was restarted, and the orders stand.
        if set(self._conditions.values()) == {"fresh"}:
            await reset(self._settings, self._streams)
            self._first_word = b"reset\n"
        self._prepared.set()
        while len(self._up) < expected:
            await self._next_news()
        self._first_word = b"go\n"

    async def attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            name, _, condition = (await reader.readuntil()).decode().strip().partition(" ")
            self._conditions[name] = condition
            self._news.set()
            await self._prepared.wait()
            writer.write(self._first_word)
            async for line in reader:
                if (word := line.decode().strip()) in self._counts:
                    self._counts[word] += 1
                else:
                    self._up.add(name)
                    self._news.set()

    async def stats(self, request: web.Request) -> web.Response:
        """A task is in the queue until it is acknowledged."""
        name = self._settings.name
        state, age = (await self._streams.stream_info(name)).state, 0.0
        if state.messages:
            with contextlib.suppress(NotFoundError):
                oldest = await self._streams.get_msg(name, state.first_seq)
                age = time.time() - oldest.time.timestamp() if oldest.time else 0.0
        return web.json_response({"queue_depth": state.messages, "queue_age": age, **self._counts})

    async def _next_news(self) -> None:
        await self._news.wait()
        self._news.clear()


async def reset(settings: Settings, streams: JetStreamContext) -> None:
    await asyncio.gather(_reset_database(settings.database), _reset_streams(settings, streams))


async def _reset_database(database: str) -> None:
    server = await connect(address("postgres"), "postgres")
    if not await server.fetch("select from pg_database where datname = $1", database):
        await server.execute(f'create database "{database}"')
    # The data is thrown away at the next start, and a slow disk should not decide a drill.
    await server.execute(f'alter database "{database}" set synchronous_commit = off')
    await server.close()
    own = await connect(address("postgres"), database)
    await own.execute(Path(__file__).with_name("schema.sql").read_text())
    await own.close()


async def _reset_streams(settings: Settings, streams: JetStreamContext) -> None:
    name, timings = settings.name, settings.timings
    tasks = StreamConfig(name, subjects=[f"mesh.{name}.task.*"], retention=RetentionPolicy.WORK_QUEUE)
    progress = StreamConfig(f"{name}-progress", subjects=[f"mesh.{name}.progress"], max_msgs=1000)
    for stream in (tasks, progress):
        with contextlib.suppress(NotFoundError):
            await streams.delete_stream(str(stream.name))
        await streams.add_stream(stream, storage=StorageType.MEMORY)
    ack_wait = timings.lease if settings.policies.resume_work else timings.default_ack_wait
    for role in ROLES:
        consumer = ConsumerConfig(
            durable_name=role,
            filter_subject=f"mesh.{name}.task.{role}",
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=ack_wait,
        )
        await streams.add_consumer(name, consumer)
