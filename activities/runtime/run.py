"""One run as its activities see it: its evidence, its target and its injector."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import IO, TypeVar

from drillyard.activities.sources.reader import Reader
from drillyard.errors import DrillyardError, Unavailable
from drillyard.evidence.store import Store
from drillyard.evidence.tail import Tail
from drillyard.judge.history.run import History
from drillyard.records.evidence import Note, Record
from drillyard.records.wire import Ticket
from drillyard.spec.model import digest_of
from drillyard.spec.registry import Registered
from drillyard.targets.injector.control.client import InjectorClient

_Answer = TypeVar("_Answer")

TICK = 0.05
MAX_EVIDENCE_AGE = 2.0
"""Evidence older than this says nothing about the present."""
INJECTOR_RETRY_SECONDS = 30.0
_LOAD_ALIVE_WITHIN = 0.3
# A clock difference this small is only the time that the answer took to arrive.
_SAME_CLOCK = 0.1


class UnrecoverableError(DrillyardError):
    """The run cannot go on, for example after a long outage, so Temporal must not retry the step."""


class RunClosed(DrillyardError):
    """The run was closed while this step was still running."""


class Run:
    def __init__(self, store: Store, tail: Tail, registered: Registered, injector: InjectorClient) -> None:
        self.store = store
        self.history = tail.history
        self.opened = tail.history.opened
        self.id = self.opened.run_id
        self.drill = self.opened.drill
        self.registered = registered
        self.target = registered.declared
        self.injector = injector
        self.reader = Reader(registered, self._read_on_injector, self.opened.at)
        self.now = store.now
        self._tail = tail
        self._named_in_checks = {check.metric.name for _, check in self.drill.checks()}
        self._skew = math.inf

    def ticket(self, learn_writes: bool = False) -> Ticket:
        return Ticket(
            run_id=self.id,
            drill=self.drill,
            seed=self.opened.seed,
            job_prefix=self.opened.job_prefix,
            authorization=self.opened.authorization,
            learn_writes=learn_writes,
        )

    def scrub_judged(self, text: str) -> str:
        """Masks a value that the judge compares. Text that the drill or the target spells out is no secret."""
        return text if text in self._named_in_checks else self.registered.scrub_value_text(text)

    def injector_skew(self, injector_now: float) -> float:
        """What to add to the injector's times. Its fastest answer so far gives the best estimate."""
        self._skew = min(self._skew, self.now() - injector_now)
        return 0.0 if abs(self._skew) < _SAME_CLOCK else self._skew

    async def record(self, record: Record, key: str | None = None) -> None:
        await self.store.append(self.id, record, key)

    async def refresh(self) -> History:
        return await self._tail.refresh()

    async def tick(self, seconds: float = TICK) -> None:
        """Waits a moment for more evidence."""
        await asyncio.sleep(max(0.0, seconds))
        if (await self.refresh()).closed:
            raise RunClosed(f"run {self.id} has already ended")

    def last_sample(self, probe: str) -> tuple[float, float] | None:
        """When the probe was last read, and its value then."""
        samples = self.history.samples[probe]
        for at, value in zip(samples.at[::-1], samples.value[::-1], strict=True):
            if not math.isnan(value):
                return float(at), float(value)
        return None

    async def until_load_reports(self) -> None:
        # A counted load waits for its phase, so it need only be alive.
        asked = self.now() - (_LOAD_ALIVE_WITHIN if self.drill.counted else 0)
        while self.history.through < asked:
            await self.tick()

    async def retry_injector(self, call: Callable[[], Awaitable[_Answer]]) -> _Answer:
        """Makes an idempotent call to the injector, retrying while its guardian restarts it."""
        limit = self.now() + INJECTOR_RETRY_SECONDS
        while True:
            try:
                return await call()
            except Unavailable as error:
                if self.now() > limit:
                    raise UnrecoverableError(str(error)) from None
            await asyncio.sleep(0.2)

    async def record_source_warnings(self) -> None:
        for text in self.reader.new_warnings():
            await self.record(Note(at=self.now(), about="warning", text=text), f"source-{digest_of(text)[:16]}")

    async def _read_on_injector(self, section: str, name: str, file: IO[bytes]) -> None:
        await self.injector.read_into(self.drill.target_reference, section, name, file)

    async def aclose(self) -> None:
        await self.reader.aclose()
        await self.injector.aclose()
