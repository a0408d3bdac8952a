"""A client's connection and its twin to the upstream, from accept to close."""

import asyncio
import contextlib
import socket
import struct
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from drillyard.records.evidence import Unread
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.agents.rpc_call import Annotations
from drillyard.targets.injector.proxy.cluster import Cluster
from drillyard.targets.injector.proxy.fault import AnyFault
from drillyard.targets.injector.proxy.message import Message, OpenCall, Passage, Peer, Wait, Way
from drillyard.targets.injector.proxy.outlet import Backlog, Ending, Outlet
from drillyard.targets.injector.proxy.rules import Rules
from drillyard.targets.injector.proxy.tap import Tap
from drillyard.targets.injector.proxy.trigger import Trigger
from drillyard.targets.injector.proxy.upstream import Upstream

_FLUSH_SECONDS = _KEEP_ALIVE_SECONDS = 1.0
_DRAIN_SECONDS = 0.02
_RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


@dataclass
class Shared:
    """What a link's connections have in common."""

    upstream: Upstream
    tap: Tap
    rules: Rules = field(default_factory=Rules)
    backlog: Backlog = field(default_factory=Backlog)
    connections: set["Connection"] = field(default_factory=set)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    on_live_key: Callable[[str, str | None], None] | None = None
    models: Models = field(default_factory=Models)
    annotations: Annotations = field(default_factory=dict)
    cluster: Cluster = field(default_factory=Cluster)
    published: dict[int, OpenCall] = field(default_factory=dict)
    """The calls that put messages on queues, by a hash of the message."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    def wake(self) -> None:
        for connection in list(self.connections):
            connection.refresh()


@dataclass(frozen=True)
class Origin:
    """Where a steered connection came from. One that came through the proxy variables does not say."""

    process: str | None = None
    job: str | None = None


class Reader(Protocol):
    def from_client(self, data: bytes) -> None: ...
    def from_server(self, data: bytes) -> None: ...
    def flush(self, way: Way) -> None: ...
    def release_collected(self) -> None: ...
    def idle(self) -> bool: ...
    def drained(self, way: Way) -> bool: ...


class Side(asyncio.Protocol):
    """One socket. Its bytes go straight to the protocol's reader, with no call in between."""

    def __init__(self, connection: "Connection", way: Way) -> None:
        self._connection = connection
        up, down, reader = connection.up, connection.down, connection.reader
        self._out, self._in = (up, down) if way == "request" else (down, up)
        self.data_received = reader.from_client if way == "request" else reader.from_server  # type: ignore[method-assign]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._out.source = self._in.sink = cast(asyncio.Transport, transport)
        self._connection.joined(self._out.way)

    def abandon(self) -> None:
        """In place of `connection_made`."""
        self._connection.close()

    def eof_received(self) -> bool:
        self._connection.end(self._out, "eof")
        return self._out.source is not None and self._out.source.can_write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self._in.discard()
        self._connection.end(self._out, "close" if self._out.ended or exc is None else "reset")

    def pause_writing(self) -> None:
        self._in.stall(True)

    def resume_writing(self) -> None:
        self._in.stall(False)


class Connection:
    def __init__(
        self,
        shared: Shared,
        reader: Callable[["Connection"], Reader],
        origin: Origin | None = None,
        destination: tuple[str, int] | None = None,
    ) -> None:
        self.shared, self.steered = shared, origin is not None
        self.up = Outlet(self, "request", shared.backlog)
        self.down = Outlet(self, "reply", shared.backlog)
        self.streams: set[Outlet] = set()
        """Where a protocol has streams: the outlets of those that a fault has touched."""
        self.opaque = False
        self.unread: Unread | None = None
        """Why the link sees no requests on it at present."""
        self.about: Message | None = None
        """The latest request, to name a hit on the wire by."""
        self.memory: dict[object, object] = {}
        self.peer = Peer("", 0, 0)
        self._faults: list[AnyFault] = []
        self._turn: Message | None = None
        self._passages: dict[Way, Passage] = {}
        self._dialling: asyncio.Task[None] | None = None
        self._half_closed: set[Way] = set()
        self._closed = False
        self._owner, self._job = (origin.process, origin.job) if origin else (None, None)
        self._owner_known = self._job_known = self._owner is not None
        self._kept_waiting: Message | None = None
        self.destination: tuple[str, int] | None = destination or shared.upstream.address
        """None until the client has said where its server is."""
        self.reader = reader(self)

    @property
    def process(self) -> str | None:
        return self.replica and self.replica.partition("[")[0]

    @property
    def replica(self) -> str | None:
        """Such as `worker[1]`. None also while the link has no time to find out."""
        if not self._owner_known and self.shared.tap.may_ask:
            self._owner, self._owner_known = self.shared.tap.ask(self.peer), True
        return self._owner

    @property
    def job(self) -> str | None:
        """The command job whose process opened it."""
        if not self._job_known and self.shared.tap.job_of:
            self._job, self._job_known = self.shared.tap.job_of(self.peer), True
        return self._job

    def saw(self, message: Message, **operation: str) -> None:
        """Ties a request to its job, and records it. `operation` selects it again, as a `match` does."""
        tap = self.shared.tap
        message.job = self.job
        tap.sight(message)
        if (calls := tap.agent_calls if message.agent else tap.calls) and operation:
            tie = {"job": message.job, "guessed": message.guessed, "process": self.process, "replica": self.replica}
            message.call = calls.begin(message, match=operation, **tie)

    def joined(self, way: Way) -> None:
        if way == "request" and (client := self.up.source):
            remote, local = client.get_extra_info("peername"), client.get_extra_info("sockname")
            if remote and local:
                self.peer = Peer(remote[0], remote[1], local[1])
            self.shared.connections.add(self)
        elif self._closed and self.down.source:
            self.down.source.abort()
        self.refresh()

    def refresh(self) -> None:
        """Takes up the link's present faults, and lets go of what earlier ones held."""
        rules = self.shared.rules
        faults = rules.on_opaque if self.opaque else rules.on_wire
        if faults != self._faults:
            self._faults, self._turn = faults, None
        if self._dialling is None and self.up.source and self.destination and not (self._closed or self._blocked()):
            self._dialling = self.shared.spawn(self._dial(self.destination))
        self.up.rewire(bool(faults))
        self.down.rewire(bool(faults))
        for stream in list(self.streams):
            stream.pump()
        if not rules.intercepting:
            self.reader.release_collected()

    def wire(self, way: Way, data: bytes) -> Passage | None:
        """What becomes of bytes as such. A turn, from the client's speaking until it speaks again, is one request."""
        if self._turn is None or (data and way == "request" and "reply" in self._passages):
            about = self.about if not self.opaque else None
            self._turn = Message(about.on if about else "a connection", data, memory=self.memory)
            self._turn.job = self.job
            self._turn.origin = about.raw if about else b""
            self._passages = {}
        passage = self._passages.get(way)
        if passage is None:
            passage = self._passages[way] = Passage(self._turn, way)
            # A close is held like data, but is no hit.
            self._turn.silent = not data
            for fault in self._faults:
                fault.offer(passage)
            if not data:
                del self._passages[way]
        return passage

    def fire(self, trigger: Trigger, message: Message, wait: Wait | None = None) -> Wait:
        """Returns what the traffic must stand behind."""
        held = wait or trigger.hold()
        task = self.shared.spawn(trigger.fire(held, message, self.peer, lambda: self.up.ended))
        task.add_done_callback(lambda _: self.refresh())
        return held

    def fall_silent(self, lost: Passage) -> None:
        """After a lost reply no later one would make sense. The reset frees a client that still waits."""
        assert lost.lost
        self._kept_waiting = lost.message
        wait = Wait(lost.lost, lost.reset_after, fatal=True)
        self.down.send(b"", Passage(Message(""), "reply", waits=[wait]))

    async def keep_alive(self, sign: bytes) -> None:
        """Sends `sign` now and then on a connection that has fallen silent."""
        while not self._closed:
            if self.down.will_reset() and (client := self.down.sink) and not client.is_closing():
                client.write(sign)
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)

    def end(self, outlet: Outlet, ending: Ending) -> None:
        """The sender has no more to say."""
        if not self._closed:
            if outlet is self.up and self._kept_waiting and self._kept_waiting.call:
                self._kept_waiting.call.amend(gave_up_at=time.time())
            self.reader.flush(outlet.way)
            if not (outlet.done or self.reader.drained(outlet.way)):
                asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self.end, outlet, ending)
                return
            outlet.end(ending)
            if self.up.ended and self.down.will_reset():
                self.close(reset=True)
            elif self.up.done and self.down.done:
                self.close()

    def finish(self, outlet: Outlet, ending: Ending) -> None:
        """All that came before the ending has been delivered."""
        if ending != "eof":
            self.close(reset=ending != "close")
            return
        sink = outlet.sink
        if sink and not sink.is_closing():
            if sink.can_write_eof():
                sink.write_eof()
            elif outlet is self.down:  # TLS has no half-close
                self.close()
            elif self.reader.idle():
                self.down.end("close")
        self._half_closed.add(outlet.way)
        if len(self._half_closed) == 2:
            self.close()

    def close(self, *, reset: bool = False) -> None:
        if self._closed:
            return
        self._closed = True
        self.shared.connections.discard(self)
        if self._dialling and self.down.source is None:
            self._dialling.cancel()
        for outlet in *self.streams, self.up, self.down:
            outlet.discard()
            if outlet.source and not outlet.source.is_closing():
                _reset(outlet.source) if reset else outlet.source.close()

    def _blocked(self) -> bool:
        """Behind a partition, the upstream does not hear of a new connection."""
        opening = Message("a new connection", memory=self.memory)
        return any(fault.blocks_connection(opening) for fault in self._faults)

    async def _dial(self, address: tuple[str, int]) -> None:
        if await self.shared.upstream.connect(lambda: Side(self, "reply"), address) is None:
            self.up.discard()
            self.end(self.down, "reset")


def reset_socket(which: socket.socket) -> None:
    with which, contextlib.suppress(OSError):
        which.setsockopt(*_RESET_ON_CLOSE)


def _reset(transport: asyncio.Transport) -> None:
    with contextlib.suppress(OSError):  # the peer may have got there first
        transport.get_extra_info("socket").setsockopt(*_RESET_ON_CLOSE)
    if transport.get_write_buffer_size():
        asyncio.get_running_loop().call_later(_FLUSH_SECONDS, transport.abort)
    elif not transport.can_write_eof():
        transport.abort()  # A close would send TLS's farewell, which no real reset does.
    transport.close()
