"""What a run saw beside its jobs: hits, probe samples, link traffic and readings of the system's records."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import JsonValue

from drillyard.judge.stats.columns import MISSING, Column, Floats, Positions, Texts
from drillyard.records.evidence import (
    Call,
    Hits,
    Injected,
    Lifted,
    RolledBack,
    Rows,
    Sample,
    Traffic,
    Unread,
    Verified,
    Write,
)
from drillyard.spec.spending import Spent

NumberOf = Callable[[str | None], int]
_TIME_COLUMNS = ("at", "started", "ended")


class FaultHits:
    def __init__(self) -> None:
        self.count = 0
        self.seen = 0
        self.on_a_write = False
        self.at, self.on, self.job = Column(np.float64), Column(np.int32), Column(np.int64)

    def add(self, record: Hits, texts: Texts, number_of: NumberOf) -> None:
        new = record.hits[max(self.seen - record.first, 0) :]
        self.at.extend([hit.at for hit in new])
        self.on.extend(texts.codes(hit.on for hit in new))
        self.job.extend([number_of(hit.job) for hit in new])
        self.on_a_write |= any(hit.write for hit in new)
        self.seen = max(self.seen, record.first + len(record.hits))
        self.count = max(self.count, record.count)


@dataclass(eq=False)
class Attempt:
    stage: int
    number: int
    faults: list[FaultHits]
    injected: Injected | None = None
    lifted: Lifted | None = None
    rolled_back: RolledBack | None = None
    verified: Verified | None = None

    @property
    def hits(self) -> list[int]:
        """How often each of the stage's faults hit."""
        return [fault.count for fault in self.faults]

    @property
    def seen(self) -> list[int]:
        """For each fault, the position of the first hit that is not yet recorded."""
        return [fault.seen for fault in self.faults]

    @property
    def jobs_hit(self) -> Positions:
        """Their numbers."""
        numbers = np.unique(np.concatenate([fault.job.values for fault in self.faults]))
        return np.asarray(numbers[numbers != MISSING])

    @property
    def completed(self) -> bool:
        return self.injected is not None and self.lifted is not None and self.lifted.why == "completed"


class Samples:
    """One probe's samples. One that could not be read is NaN."""

    def __init__(self) -> None:
        self._at, self._value = Column(np.float64), Column(np.float64)
        self.error = ""

    @property
    def at(self) -> Floats:
        return self._at.values

    @property
    def value(self) -> Floats:
        return self._value.values

    def add(self, record: Sample) -> None:
        self._at.extend([record.at])
        self._value.extend([np.nan if record.value is None or not np.isfinite(record.value) else record.value])
        self.error = self.error or record.error
        if len(self._at) > 1 and record.at < self.at[-2]:
            order = np.argsort(self.at, kind="stable")
            self.at[:], self.value[:] = self.at[order], self.value[order]


class LinkTraffic:
    def __init__(self) -> None:
        # One entry for each record.
        self.at, self.requests, self.dropped = Column(np.float64), Column(np.int64), Column(np.int64)
        # One for each sighting. `claimed` is NaN where the request named no deadline.
        self.seen_at, self.job = Column(np.float64), Column(np.int64)
        self.on, self.claimed = Column(np.int32), Column(np.float64)
        self.content = Column(np.int64)
        # One for each round trip that was sampled before the first fault.
        self.trip_at, self.trip = Column(np.float64), Column(np.float64)
        self.writes: dict[str, Write] = {}
        self.unread: set[Unread] = set()
        self.calls: dict[tuple[int, int], Call] = {}
        self.model_calls: dict[tuple[int, int], Call] = {}
        self.spent, self.capped = Spent(), False
        self.calls_dropped = 0

    def requests_between(self, start: float, end: float) -> float:
        """Each record's requests are taken to be spread evenly over the time that it covers."""
        at = np.maximum.accumulate(self.at.values)
        before, after = np.interp([start, end], at, self.requests.values.cumsum(), left=0)
        return float(after - before)

    def add(self, record: Traffic, texts: Texts, number_of: NumberOf, *, before_faults: bool) -> None:
        self.at.extend([record.at])
        self.requests.extend([record.requests])
        self.dropped.extend([record.sightings_dropped])
        self.seen_at.extend([seen.at for seen in record.sightings])
        self.job.extend([number_of(seen.job) for seen in record.sightings])
        self.on.extend(texts.codes(seen.on for seen in record.sightings))
        self.claimed.extend([np.nan if seen.deadline is None else seen.deadline for seen in record.sightings])
        self.content.extend([MISSING if seen.content is None else seen.content for seen in record.sightings])
        self.unread.update(record.unread)
        for call in record.calls:
            # An injector that restarts counts from 1 again. The estimate of its clock moves by far less than a second.
            second = round(call.at)
            keys = [it for near in (0, -1, 1) if (it := (call.number, second + near)) in self.calls]
            self.calls[place := keys[0] if keys else (call.number, second)] = call
            if call.use:
                earlier, self.model_calls[place] = self.model_calls.get(place), call
                self.spent += call.use.spent - (earlier.use.spent if earlier and earlier.use else Spent())
                self.capped |= call.use.answered_by == "cap"
        self.calls_dropped += record.calls_dropped
        if before_faults:
            self.trip.extend(record.round_trips)
            self.trip_at.pad(len(self.trip), record.at)
        for write in record.writes:
            key = write.match.model_dump_json()
            old = self.writes.get(key, Write(match=write.match, count=0, processes=[]))
            processes = sorted({*old.processes, *write.processes})
            self.writes[key] = Write(match=write.match, count=old.count + write.count, processes=processes)


@dataclass
class Reading:
    """One reading of a source. Text is held as codes, times as floats, and an invariant's rows as they came."""

    at: float
    reading: str
    size: int = 0
    error: str = ""
    codes: dict[str, Column[np.int32]] = field(default_factory=dict)
    times: dict[str, Column[np.float64]] = field(default_factory=dict)
    violations: list[dict[str, JsonValue]] = field(default_factory=list)

    def add(self, record: Rows, texts: Texts, text_columns: set[str]) -> None:
        self.error = self.error or record.error
        self.size += max(map(len, record.columns.values()), default=0)
        if record.section == "invariants":
            rows = zip(*record.columns.values(), strict=True)
            self.violations += [dict(zip(record.columns, row, strict=True)) for row in rows]
            return
        for name in text_columns:
            column = self.codes.setdefault(name, Column(np.int32))
            column.extend(texts.codes(record.columns.get(name, ())))
            column.pad(self.size, -1)
        for name in _TIME_COLUMNS:
            if name in record.columns and name not in text_columns:
                times = self.times.setdefault(name, Column(np.float64))
                times.pad(self.size - len(record.columns[name]), np.nan)
                times.extend([cell if isinstance(cell, int | float) else np.nan for cell in record.columns[name]])

    def time(self, name: str) -> Floats:
        column = self.times.setdefault(name, Column(np.float64))
        column.pad(self.size, np.nan)
        return column.values
