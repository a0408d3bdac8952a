"""One direction of a connection: what is held back, for how long, and the flow control that bounds it."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
    parcels: int = 0


class Ends(Protocol):
    def wire(self, way: Way, data: bytes) -> Passage | None: ...
    def finish(self, outlet: "Outlet", ending: Ending) -> None: ...


@dataclass(slots=True)
class Parcel:
    data: bytes
    arrived: float
    waits: Sequence[Wait] = ()
    pace: Pace | None = None
    ending: Ending | None = None
    sent: Callable[[], None] | None = None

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
        self._queue: deque[Parcel] = deque()
        self._sidings: dict[Owner, deque[Parcel]] = {}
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
        sent: Callable[[], None] | None = None,
    ) -> None:
        if self.done:
            return
        parcel = Parcel(data, monotonic(), sent=sent)
        for each in passage, self._ends.wire(self.way, data) if self._wired else None:
            if each is None:
                continue
            parcel.waits = [*parcel.waits, *each.waits]
            parcel.pace = parcel.pace or each.pace
            if cut := each.cut:
                if 0 <= cut.left < len(parcel.data) and cut.confirm():
                    parcel.data, parcel.ending = parcel.data[: cut.left], "cut"
                cut.left -= len(data)
        if may_overtake and passage and passage.aside:
            self._add(self._sidings.setdefault(passage.aside, deque()), parcel)
        else:
            self._add(self._queue, parcel)

    def end(self, ending: Ending) -> None:
        self.ended = True
        if not self.done:
            wire = self._ends.wire(self.way, b"") if self._wired else None
            self._add(self._queue, Parcel(b"", monotonic(), wire.waits if wire else (), ending=ending))

    def rewire(self, wired: bool) -> None:
        """The link's faults have changed."""
        self._wired = wired
        self.pump()

    def stall(self, stalled: bool) -> None:
        self._stalled = stalled
        self.pump()

    def doomed(self) -> bool:
        return bool(self._queue) and any(wait.fatal for wait in self._queue[0].waits)

    def discard(self) -> None:
        self.done = True
        self._direct = None
        for line in self._queue, *self._sidings.values():
            while line:
                self._take(line)
        self._sidings.clear()
        self._wake_at(math.inf)
        self._throttle(False)

    def pump(self) -> None:
        """Delivers all that is due."""
        if self._pumping or self.done:
            return
        self._pumping = True
        try:
            alarm = self._merge() if self._sidings else math.inf
            while True:
                due = self._deliver()
                if not self._sidings:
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
        self._direct = None if self._size or self._wired else self.sink
        blocked = bool(self._queue) and (due == math.inf or self._queue[-1].pace is not None)
        full = self._size > CONNECTION_BYTES and (blocked or self._backlog.size > LINK_BYTES)
        self._throttle(self._stalled or full)

    def _merge(self) -> float:
        """Moves what is due from the sidings to the queue, and says when the next is."""
        now, alarm = monotonic(), math.inf
        for owner, siding in list(self._sidings.items()):
            while siding and siding[0].due() <= now:
                # A sender that has since closed still has its messages delivered.
                position = len(self._queue)
                while position and self._queue[position - 1].ending in ("eof", "close", "reset"):
                    position -= 1
                self._queue.insert(position, siding.popleft())
            if siding:
                alarm = min(alarm, siding[0].due())
            else:
                del self._sidings[owner]
        return alarm

    def _deliver(self) -> float:
        queue, sink = self._queue, self.sink
        while queue and sink and not self._stalled:
            parcel = queue[0]
            if parcel.waits:
                due = parcel.due()
                if due > monotonic():
                    return due
                if self.doomed():
                    self._ends.finish(self, "cut")
                    break
            if parcel.pace and parcel.pace.active and parcel.data:
                self._slice(parcel, parcel.pace)
                continue
            if self._sidings and parcel.ending not in (None, "cut"):
                break
            self._take(queue)
            if parcel.data and not sink.is_closing():
                sink.write(parcel.data)
            if parcel.sent:
                parcel.sent()
            if parcel.ending:
                self._ends.finish(self, parcel.ending)
        return math.inf

    def _slice(self, parcel: Parcel, pace: Pace) -> None:
        size, seconds = pace.reserve(self.way, len(parcel.data))
        self._queue.appendleft(Parcel(parcel.data[:size], monotonic(), [Wait(pace, seconds)]))
        parcel.data = parcel.data[size:]
        self._count(_OVERHEAD, 1)

    def _add(self, line: deque[Parcel], parcel: Parcel) -> None:
        self._direct = None
        line.append(parcel)
        self._count(len(parcel.data) + _OVERHEAD, 1)
        self.pump()

    def _take(self, line: deque[Parcel]) -> None:
        self._count(-len(line.popleft().data) - _OVERHEAD, -1)

    def _count(self, size: int, parcels: int) -> None:
        self._size += size
        self._backlog.size += size
        self._backlog.parcels += parcels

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
