"""What a link records of its traffic. Each kind of record is kept only while it is asked for, and is bounded."""

import re
import time
import zlib
from collections import Counter
from collections.abc import Callable

from drillyard.records.evidence import Sighting, Traffic, Unread, Write
from drillyard.spec.faults import Match
from drillyard.targets.injector.proxy.calls import CallLog
from drillyard.targets.injector.proxy.matching import Jobs, label
from drillyard.targets.injector.proxy.message import Message, Peer

MAX_ROUND_TRIPS = 64
MAX_SIGHTINGS = 20_000
MAX_WRITES = 200
_GRPC_TIMEOUT = re.compile(rb"(\d{1,8})([HMSmun])").fullmatch
_GRPC_UNITS = {b"H": 3600.0, b"M": 60.0, b"S": 1.0, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_REST = 7
"""After finding a connection's owner, a link waits this many times as long as that took."""


class Tap:
    def __init__(self, link: str, deadline_header: str) -> None:
        self.requests = 0
        self.timing = False
        """Round trips are wanted."""
        self.reading = False
        """Messages are wanted."""
        self.owner_of: Callable[[Peer], str | None] | None = None
        self.job_of: Callable[[Peer], str | None] | None = None
        """Finds the command job that owns a connection."""
        self.sole_job: str | None = None
        self.queue_names_jobs = False
        """It has delivered a message that holds a job's id, so a queue's call that holds none is no job's."""
        self.calls: CallLog | None = None
        """Set if every call is recorded."""
        self.agent_calls: CallLog | None = None
        """Calls to models and tools are recorded in every run."""
        self._sighting = False
        self.unread: set[Unread] = set()
        self._link = link
        self._deadline_header = deadline_header.lower().encode()
        self._watched = False
        self._ask_after = 0.0
        self._jobs: Jobs | None = None
        self._clear()

    def watch(
        self,
        job_prefix: str | None,
        sightings: bool,
        writes: Callable[[Peer], str | None] | None,
        calls: CallLog | None,
        every_call: bool,
    ) -> None:
        self._watched = self.timing = job_prefix is not None
        self.calls, self.agent_calls, self.sole_job = calls if every_call else None, calls, None
        self._jobs = None if job_prefix is None else Jobs(job_prefix)
        self.owner_of, self._sighting = writes, sightings and self._watched
        self.reading = self._sighting or writes is not None

    @property
    def may_ask(self) -> bool:
        """Finding an owner blocks every link. A client that connects for each request would otherwise stall them."""
        return self.owner_of is not None and time.monotonic() >= self._ask_after

    def ask(self, peer: Peer) -> str | None:
        began = time.monotonic()
        owner = self.owner_of(peer) if self.owner_of else None
        self._ask_after = began + (time.monotonic() - began) * (1 + _REST)
        return owner

    def round_trip(self, started: float) -> None:
        if self.timing:
            self._round_trips.append(round(time.monotonic() - started, 6))
            self.timing = len(self._round_trips) < MAX_ROUND_TRIPS

    def job_in(self, data: bytes) -> str | None:
        return self._jobs.find(Message("", data)) if self._jobs else None

    def sight(self, message: Message) -> None:
        job = self._jobs.find(message) if self._jobs and (self._sighting or message.agent) else None
        if job is None:
            if self.sole_job and not (message.may_be_a_queues and self.queue_names_jobs):
                message.job, message.guessed = self.sole_job, True
            return
        message.job = job
        if message.internal or not self._sighting:
            return
        if len(self._sightings) >= MAX_SIGHTINGS:
            self._dropped += 1
            return
        deadline = self._deadline(message)
        self._sightings.append(
            Sighting(at=time.time(), job=job, on=label(message), deadline=deadline, content=zlib.crc32(message.body))
        )

    def learn(self, process: str | None, **globs: str) -> None:
        key = tuple(globs.items())
        if key in self._writes or len(self._writes) < MAX_WRITES:
            self._writes.setdefault(key, Counter())[process] += 1

    def drain(self) -> Traffic:
        calls, calls_dropped = self.agent_calls.drain() if self.agent_calls else ([], 0)
        traffic = Traffic(
            at=time.time(),
            link=self._link,
            requests=self.requests,
            round_trips=self._round_trips,
            sightings=self._sightings,
            sightings_dropped=self._dropped,
            calls=calls,
            calls_dropped=calls_dropped,
            unread=sorted(self.unread),
            writes=[
                Write(match=Match.model_validate(dict(key)), count=by.total(), processes=sorted(filter(None, by)))
                for key, by in self._writes.items()
            ],
        )
        self._clear()
        return traffic

    def _clear(self) -> None:
        self.requests = self._dropped = 0
        self.unread.clear()
        self.timing = self._watched
        self._round_trips: list[float] = []
        self._sightings: list[Sighting] = []
        self._writes: dict[tuple[tuple[str, str], ...], Counter[str | None]] = {}

    def _deadline(self, message: Message) -> float | None:
        if timeout := _GRPC_TIMEOUT(message.header(b"grpc-timeout") or b""):
            return int(timeout[1]) * _GRPC_UNITS[timeout[2]]
        try:
            milliseconds = float(message.header(self._deadline_header) or b"")
        except ValueError:
            return None
        return milliseconds / 1000 if abs(milliseconds) < 1e15 else None
