"""One direction of a connection: what is held back, for how long, and the flow control that bounds it."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import Literal, Protocol

from drillyard.targets.injector.proxy.message import Owner, Pace, Passage, Wait, Way

CONNECTION_BYTES = 64 << 10
LINK_BYTES = 16 << 20
"""A delay must hold rate × delay bytes so as not to lower throughput. All of a link's connections share this."""
_OVERHEAD = 512

Ending = Literal["eof", "close", "reset", "cut"]
"""`eof` is a half-close. `close` and `reset` pass on the sender's own end; `cut` is a fault's, for both sides."""


@dataclass(slots=True)
class Backlog:
    """What a link holds."""

    size: int = 0
    chunks: int = 0


class Ends(Protocol):
    def wire(self, way: Way, data: bytes) -> Passage | None: ...
    def finish(self, outlet: "Outlet", ending: Ending) -> None: ...


@dataclass(slots=True)
class Chunk:
    data: bytes
    arrived: float
    waits: Sequence[Wait] = ()
    paces: Sequence[Pace] = ()
    ending: Ending | None = None
    sent: Callable[[], object] | None = None

    def due(self) -> float:
        due = self.arrived
        for wait in self.waits:
            if wait.owner.active:
                due += wait.seconds
        return due


class Outlet:
    def __init__(self, ends: Ends, way: Way, backlog: Backlog) -> None:
        self.way = way
        self.source: asyncio.Transport | None = None
        self.sink: asyncio.Transport | None = None
        self.ended = False
        self.done = False
        self._ends = ends
        self._direct: asyncio.Transport | None = None
        self._backlog = backlog
        self._queue: deque[Chunk] = deque()
        self._held_aside: dict[Owner, deque[Chunk]] = {}
        self._size = 0
        self._wired = False
        self._stalled = False
        self._paused = False
        self._pumping = False
        self._timer: asyncio.TimerHandle | None = None
        self._alarm = math.inf

    def write(self, data: bytes) -> None:
        """`send` with no passage, and next to no cost while nothing is held and no fault is on the wire."""
        sink = self._direct
        if sink is None:
            self.send(data)
            return
        try:
            sink.write(data)
        except RuntimeError:
            # uvloop closes a broken socket a turn before it says so.
            if not sink.is_closing():
                raise

    def send(
        self,
        data: bytes,
        passage: Passage | None = None,
        *,
        may_overtake: bool = False,
        sent: Callable[[], object] | None = None,
    ) -> None:
        if self.done or (self.ended and data):
            return
        chunk = Chunk(data, monotonic(), sent=sent)
        for each in passage, self._ends.wire(self.way, data) if self._wired else None:
            if each is None:
                continue
            chunk.waits = [*chunk.waits, *each.waits]
            if each.paces:
                chunk.paces = [*chunk.paces, *each.paces]
            if cut := each.cut:
                if 0 <= cut.left < len(chunk.data) and cut.confirm():
                    chunk.data, chunk.ending = chunk.data[: cut.left], "cut"
                cut.left -= len(data)
        if may_overtake and passage and passage.aside:
            self._add(self._held_aside.setdefault(passage.aside, deque()), chunk)
        else:
            self._add(self._queue, chunk)

    def send_ahead(self, data: bytes) -> None:
        """Overtakes the messages that are held, if there are any, and none of them has begun to go."""
        begun = any(chunk.paces for chunk in islice(self._queue, 2))
        if self._queue and not (begun or self._wired) and self.sink and not self.sink.is_closing():
            self.sink.write(data)

    @property
    def holding(self) -> bool:
        return self._size > 0

    def end(self, ending: Ending) -> None:
        self.ended = True
        if not self.done:
            wire = self._ends.wire(self.way, b"") if self._wired else None
            self._add(self._queue, Chunk(b"", monotonic(), wire.waits if wire else (), ending=ending))

    def rewire(self, wired: bool) -> None:
        """The link's faults have changed."""
        self._wired = wired
        self.pump()

    def stall(self, stalled: bool) -> None:
        self._stalled = stalled
        self.pump()

    def will_reset(self) -> bool:
        return bool(self._queue) and any(wait.fatal for wait in self._queue[0].waits)

    def discard(self) -> None:
        self.done = True
        self._direct = None
        for line in self._queue, *self._held_aside.values():
            while line:
                self._take(line)
        self._held_aside.clear()
        self._wake_at(math.inf)
        self._throttle(False)

    def pump(self) -> None:
        """Delivers all that is due."""
        if self._pumping or self.done:
            return
        self._pumping = True
        try:
            alarm = self._merge() if self._held_aside else math.inf
            while True:
                due = self._deliver()
                if not self._held_aside:
                    break
                # A delivery may have freed a message that waited for it.
                waiting = len(self._queue)
                alarm = self._merge()
                if len(self._queue) == waiting:
                    break
        finally:
            self._pumping = False
        if self.done:
            return
        self._wake_at(min(alarm, due))
        self._direct = None if self._size or self._wired or self.ended else self.sink
        blocked = bool(self._queue) and (due == math.inf or bool(self._queue[-1].paces))
        full = self._size > CONNECTION_BYTES and (blocked or self._backlog.size > LINK_BYTES)
        self._throttle(self._stalled or full)

    def _merge(self) -> float:
        """Moves what is due from the lines held aside to the queue, and says when the next is."""
        now, alarm = monotonic(), math.inf
        for owner, line in list(self._held_aside.items()):
            while line and line[0].due() <= now:
                # A sender that has since closed still has its messages delivered.
                position = len(self._queue)
                while position and self._queue[position - 1].ending in ("eof", "close", "reset"):
                    position -= 1
                self._queue.insert(position, line.popleft())
            if line:
                alarm = min(alarm, line[0].due())
            else:
                del self._held_aside[owner]
        return alarm

    def _deliver(self) -> float:
        queue, sink = self._queue, self.sink
        while queue and sink and not self._stalled:
            chunk = queue[0]
            if chunk.waits:
                due = chunk.due()
                if due > monotonic():
                    return due
                if self.will_reset():
                    self._ends.finish(self, "cut")
                    break
            if chunk.paces and chunk.data and (paces := [pace for pace in chunk.paces if pace.active]):
                self._split_off(chunk, paces)
                continue
            if self._held_aside and chunk.ending not in (None, "cut"):
                break
            self._take(queue)
            if chunk.data and not sink.is_closing():
                sink.write(chunk.data)
            if chunk.sent:
                chunk.sent()
            if chunk.ending:
                self._ends.finish(self, chunk.ending)
        return math.inf

    def _split_off(self, chunk: Chunk, paces: list[Pace]) -> None:
        size = min(pace.piece(len(chunk.data)) for pace in paces)
        longest = max((Wait(pace, pace.reserve(self.way, size)) for pace in paces), key=lambda wait: wait.seconds)
        self._queue.appendleft(Chunk(chunk.data[:size], monotonic(), [longest]))
        chunk.data = chunk.data[size:]
        self._count(_OVERHEAD, 1)

    def _add(self, line: deque[Chunk], chunk: Chunk) -> None:
        self._direct = None
        line.append(chunk)
        self._count(len(chunk.data) + _OVERHEAD, 1)
        self.pump()

    def _take(self, line: deque[Chunk]) -> None:
        self._count(-len(line.popleft().data) - _OVERHEAD, -1)

    def _count(self, size: int, chunks: int) -> None:
        self._size += size
        self._backlog.size += size
        self._backlog.chunks += chunks

    def _wake_at(self, alarm: float) -> None:
        if alarm == self._alarm:
            return
        if self._timer:
            self._timer.cancel()
        self._alarm, self._timer = alarm, None
        if alarm < math.inf:
            # The loop's timers count whole milliseconds, and a shorter one would spin.
            self._timer = asyncio.get_running_loop().call_later(max(alarm - monotonic(), 0.001), self._ring)

    def _ring(self) -> None:
        self._alarm, self._timer = math.inf, None
        self.pump()

    def _throttle(self, paused: bool) -> None:
        # Resuming a socket that has been read to its end would report that end again.
        if paused != self._paused and self.source and not self.ended and not self.source.is_closing():
            self._paused = paused
            if paused:
                self.source.pause_reading()
            else:
                self.source.resume_reading()
