"""A link in the test's own event loop, with its faults written as in a drill file."""

import asyncio
import contextlib
import subprocess
from collections import defaultdict
from pathlib import Path

from pydantic import TypeAdapter

from drillyard.spec import faults, target
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.link import Link, Surroundings
from support.servers import free_port

_FAULT = TypeAdapter(faults.Fault)
PREFIX = "run7"


class Rig:
    def __init__(self, protocol, upstream, models=None, authority=None, **spec):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.link = Link(
            "it",
            target.Link(protocol=protocol, listen=self.address, upstream=upstream, **spec),
            Surroundings(Path(), authority, models=models or Models()),
        )
        self.hits = defaultdict(list)

    def add(self, kind, *, seed=1, key=None, **fields):
        """The fault's key is its kind, unless one is given."""
        fault = _FAULT.validate_python({"kind": kind, "link": "it", **fields})
        self.link.add(key or kind, fault, seed=seed, job_prefix=PREFIX, on_hit=self.hits[key or kind].append)

    def trigger(self, moment, fire, *, client="unknown", **match):
        at = faults.Trigger(link="it", moment=moment, match=faults.Match(**match) if match else None)
        self.link.add_trigger("trigger", at, job_prefix=PREFIX, fire=fire, client=client)

    def record_calls(self):
        self._calls = {}
        self.link.watch(PREFIX, sightings=True, writes=None, calls_salt=b"salt")

    @property
    def calls(self):
        """All since `record_calls`."""
        self._calls |= {call.number: call for call in self.link.drain().calls}
        return [self._calls[number] for number in sorted(self._calls)]

    def remove(self, kind):
        self.link.remove(kind)

    def named(self, kind):
        return [(hit.on, hit.job) for hit in self.hits[kind]]

    def connect(self):
        return asyncio.open_connection("127.0.0.1", self.port)

    async def listen_only(self):
        reader, writer = await self.connect()
        with contextlib.closing(writer):
            return await reader.read()


class Gate:
    """A trigger's `fire` that holds the traffic until the test lets it go."""

    def __init__(self):
        self.calls = asyncio.Queue()
        self._answers = asyncio.Queue()

    async def __call__(self, peer, hit):
        self.calls.put_nowait((peer, hit))
        return await self._answers.get()

    async def reached(self):
        return await asyncio.wait_for(self.calls.get(), 60)

    def open(self, *, hit):
        self._answers.put_nowait(hit)


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


async def still_waiting(task):
    """A slow machine can only make this pass, never fail."""
    done, _ = await asyncio.wait([task], timeout=0.1)
    return not done


async def output_of(*command, stdin=b""):
    done = await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@contextlib.asynccontextmanager
async def serving(handle, **how):
    """Gives the address of a TCP server."""
    writers = []

    async def guarded(reader, writer):
        writers.append(writer)
        # uvloop raises RuntimeError at a write to a socket that the other end has reset.
        with contextlib.suppress(ConnectionError, EOFError, RuntimeError), contextlib.closing(writer):
            await handle(reader, writer)

    server = await asyncio.start_server(guarded, "127.0.0.1", 0, **how)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for writer in writers:
            writer.close()
