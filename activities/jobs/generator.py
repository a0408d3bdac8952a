"""Sends each job when it is due, whether or not earlier jobs have finished, and records how it ended."""

import asyncio
import itertools
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from pydantic import JsonValue

from drillyard.activities.jobs import answers
from drillyard.activities.jobs.sender import Job, Sender
from drillyard.activities.runtime import spans
from drillyard.activities.runtime.run import Run, UnrecoverableError
from drillyard.activities.runtime.step import together
from drillyard.activities.sources import traces
from drillyard.errors import Unavailable
from drillyard.judge.history import models
from drillyard.records.evidence import AFTER_REPLY, ANSWER_IS, AROUND_REPLY, Intents, Note, Outcomes
from drillyard.spec import templates
from drillyard.spec.drill import Load
from drillyard.spec.masking import mask_value

_RECORD_AHEAD = 0.5
"""How far ahead intents are recorded, which keeps the database off the path of sending."""
_RESERVE_EVERY = 0.1
_REPORT_EVERY = 0.04
_REPORT_AT_LEAST_EVERY = 0.2
_MAX_LATENESS = 2.0
_FELL_BEHIND = f"the load fell more than {_MAX_LATENESS:g} s behind its schedule, so Drillyard restarted it"
_FELL_BEHIND_PREFIX = "the load fell "
"""Recognises that note, including as 0.1.0 worded it. A note has no field that could say so."""
_MAX_RESTARTS = 8


@dataclass(frozen=True, slots=True)
class Arrival:
    offset: float
    variables: dict[str, JsonValue] = field(default_factory=dict)
    mix: int | None = None


class Generator:
    """After any failure a new generator takes over, with a new number, so that no job id is sent twice."""

    def __init__(self, run: Run, number: int, sender: Sender) -> None:
        self._run = run
        self._number = number
        self._sender = sender
        self._load = run.drill.load if isinstance(run.drill.load, Load) else None
        self._mix = run.registered.live.job.mix if run.registered.live.job else []
        self._spoils_replies = run.drill.spoils_replies
        self._reserved: deque[Job] = deque()
        self._in_flight: set[asyncio.Task[None]] = set()
        self._ended: list[Job] = []
        self._wake = asyncio.Event()
        self._stopping = False
        self._finished = False

    async def generate(self) -> None:
        await self._run.record(Intents(generator=self._number, first=0, due=[]))
        try:
            await together(self._reserve_all(), self._dispatch(), self._report())
        finally:
            for task in self._in_flight:
                task.cancel()

    async def _reserve_all(self) -> None:
        await self._reserve()
        self._stopping = True
        self._wake.set()

    async def _load_goes_on(self) -> bool:
        control = await self._run.store.control(self._run.id)
        if control.load_ended or control.closed:
            return False
        if control.generator != self._number:
            raise Unavailable("another worker has taken over the load")
        return True

    async def _reserve(self) -> None:
        run, arrivals, count = self._run, self._arrivals(), 0
        upcoming = await asyncio.to_thread(next, arrivals, None)
        start = run.now() + _RESERVE_EVERY - (upcoming.offset if upcoming else 0)
        while await self._load_goes_on():
            batch, horizon = [], run.now() + _RECORD_AHEAD - start
            if upcoming and upcoming.offset < horizon - _RECORD_AHEAD - _MAX_LATENESS:
                await self._restart_late_load()
            while upcoming and upcoming.offset < horizon:
                batch.append(upcoming)
                upcoming = next(arrivals, None)
            if batch and not models.overspent(run.history):
                await self._record_intents(count, start, batch)
                count += len(batch)
                if not upcoming:
                    text = "the load stopped before the drill ended, because its trace ended or it reached `max_jobs`"
                    await run.record(Note(at=start + batch[-1].offset, about="warning", text=text), "load-ran-out")
            await asyncio.sleep(_RESERVE_EVERY)

    def _arrivals(self) -> Iterator[Arrival]:
        load, before = self._load, self._run.history.job_count
        if load is None:
            return iter(())
        return itertools.islice(
            self._replayed(load, before) if load.replay else self._even(load),
            None if load.max_jobs is None else max(0, load.max_jobs - before),
        )

    def _even(self, load: Load) -> Iterator[Arrival]:
        weights = list(itertools.accumulate(entry.weight for entry in self._mix))
        picks = random.Random(f"{self._run.opened.seed}-{self._number}")
        for index in itertools.count():
            pick = picks.choices(range(len(weights)), cum_weights=weights)[0] if weights else None
            yield self._arrival(index / load.rate, pick)

    def _arrival(self, offset: float, pick: int | None) -> Arrival:
        entry = None if pick is None else self._mix[pick]
        return Arrival(offset, {**entry.vars, "tenant": entry.tenant or ""} if entry else {}, pick)

    def _replayed(self, load: Load, skipped: int) -> Iterator[Arrival]:
        assert load.replay is not None
        for each in itertools.islice(traces.arrivals(self._run.registered, load.replay), skipped, None):
            yield Arrival(each.offset, {**each.vars, "tenant": each.tenant or ""})

    async def _record_intents(self, first: int, start: float, batch: list[Arrival]) -> None:
        assert self._load is not None
        run, deadline = self._run, self._load.deadline
        due = [round(start + each.offset, 6) for each in batch]
        mix = [each.mix for each in batch if each.mix is not None]
        replayed = self._join_values(batch) if self._load.replay else []
        await run.record(Intents(generator=self._number, first=first, due=due, mix=mix, replayed=replayed))
        common: dict[str, JsonValue] = {"tenant": "", "traceparent": spans.traceparent(run.opened)}
        for index, (at, arrival) in enumerate(zip(due, batch, strict=True), first):
            job_id = f"{run.opened.job_prefix}-{self._number}-{index}"
            self._reserved.append(Job(index, at, at + deadline, {**common, **arrival.variables, "job_id": job_id}))
        self._wake.set()

    def _join_values(self, batch: list[Arrival]) -> list[dict[str, JsonValue]]:
        """A trace's payloads may be private, so only what joins a job to its records is kept."""
        target, needed = self._run.target, {"tenant"}
        for source in filter(None, [*target.ledgers.values(), target.dispositions, target.steps]):
            needed |= templates.names(source.equals)
        for effect in target.ledgers.values():
            needed |= templates.names([*effect.each.values()]) | set(effect.when)
        return [self._scrubbed({name: each.variables[name] for name in needed & set(each.variables)}) for each in batch]

    def _scrubbed(self, values: dict[str, JsonValue]) -> dict[str, JsonValue]:
        return {
            name: value if name in (ANSWER_IS, AROUND_REPLY, AFTER_REPLY) else mask_value(value, self._run.scrub_judged)
            for name, value in values.items()
        }

    async def _dispatch(self) -> None:
        while not self._stopping:
            if not self._reserved:
                self._wake.clear()
                await self._wake.wait()
            elif (wait := self._reserved[0].due - self._run.now()) > 0:
                await asyncio.sleep(max(wait, 0.001))
            elif wait < -_MAX_LATENESS:
                await self._restart_late_load()
            else:
                task = asyncio.create_task(self._send(self._reserved.popleft()))
                self._in_flight.add(task)
                task.add_done_callback(self._in_flight.discard)
        for job in self._reserved:
            job.sent = job.ended = job.due
            self._ended.append(job)
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        self._finished = True

    async def _restart_late_load(self) -> NoReturn:
        """A restart avoids sending all overdue jobs at once. If it keeps happening, the run ends."""
        run = self._run
        recent = [it for it in run.history.notes if it.text.startswith(_FELL_BEHIND_PREFIX) and it.at > run.now() - 300]
        if len(recent) >= _MAX_RESTARTS:
            raise UnrecoverableError(
                "the Drillyard worker cannot keep up with the load. Lower `load.rate`, or give the worker more CPU"
            )
        await run.record(Note(at=run.now(), about="interruption", text=_FELL_BEHIND))
        raise Unavailable(_FELL_BEHIND)

    async def _send(self, job: Job) -> None:
        job.sent = self._run.now()
        job.variables["deadline_ms"] = max(0, int((job.deadline - job.sent) * 1000))
        await self._sender.send_until_deadline(job)
        job.ended = self._run.now()
        if job.outcome == "ok" and (declared := self._run.registered.live.job) and declared.answer:
            await answers.check(self._run, declared.answer, job)
        if job.outcome == "ok" and self._spoils_replies:
            await answers.find_reply(self._run, job)
        job.answer = None
        self._ended.append(job)

    async def _report(self) -> None:
        reported, scrub = 0.0, self._run.registered.scrub
        pace = _REPORT_EVERY if self._run.drill.stop_when or self._run.drill.counted else 2 * _REPORT_EVERY
        while True:
            now, last = self._run.now(), self._finished
            if self._ended or last or now - reported >= _REPORT_AT_LEAST_EVERY:
                batch, self._ended, reported = self._ended, [], now
                await self._run.record(
                    Outcomes(
                        generator=self._number,
                        through=now,
                        index=[job.index for job in batch],
                        sent=[round(job.sent, 6) for job in batch],
                        ended=[round(job.ended, 6) for job in batch],
                        outcome=[job.outcome for job in batch],
                        accepted=[job.accepted for job in batch],
                        values={job.index: self._scrubbed(job.values) for job in batch if job.values},
                        errors={job.index: scrub(job.error)[:300] for job in batch if job.error},
                    )
                )
            if last:
                return
            await asyncio.sleep(pace)
