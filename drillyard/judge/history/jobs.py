"""The jobs of a run, by column."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from drillyard.errors import Invalid
from drillyard.judge.stats.columns import MISSING, Codes, Column, Flags, Floats, Positions, Texts
from drillyard.records.evidence import Intents, Outcome, Outcomes
from drillyard.spec.jobs import MixEntry

OUTCOMES: tuple[str, ...] = (*get_args(Outcome), "pending", "orphan")
"""The names of the codes in `Jobs.outcome`."""
OK, FAILED, UNKNOWN, TIMEOUT, UNSENT, PENDING, ORPHAN = range(len(OUTCOMES))
_CODES = {name: code for code, name in enumerate(OUTCOMES)}
_ERROR = " error"  # Kept beside a job's variables, under a name that no template can have.
_INDEX_BITS = 32


@dataclass(frozen=True)
class Jobs:
    """Jobs in the order in which they were due. Index it with a mask, a slice or positions."""

    number: Positions
    """Generator and index in one integer."""
    due: Floats
    sent: Floats
    ended: Floats
    """`sent` and `ended` are NaN for a job that has no outcome."""
    outcome: NDArray[np.int8]
    accepted: Flags
    mix: Codes
    deadline: float
    known_until: float
    """A pending job had not ended by this time."""

    def __len__(self) -> int:
        return len(self.due)

    def __getitem__(self, which: Flags | Positions | slice) -> "Jobs":
        columns: dict[str, Any] = {name: getattr(self, name)[which] for name in _ARRAYS}
        return replace(self, **columns)

    @property
    def generator(self) -> Positions:
        return self.number >> _INDEX_BITS

    @property
    def index(self) -> Positions:
        return self.number & ((1 << _INDEX_BITS) - 1)

    @cached_property
    def latency(self) -> Floats:
        """From when the job was due. For a job that timed out or is pending, the least that it can be."""
        age = np.where(self.outcome == PENDING, self.known_until, self.ended) - self.due
        return np.maximum(age, np.where(self.outcome == TIMEOUT, self.deadline, 0.0))

    @cached_property
    def timed_out(self) -> Flags:
        return np.asarray((self.outcome == TIMEOUT) | ((self.outcome != UNSENT) & (self.latency > self.deadline)))

    @cached_property
    def ok(self) -> Flags:
        """Succeeded within the deadline."""
        return np.asarray((self.outcome == OK) & ~self.timed_out)

    @cached_property
    def undecided(self) -> Flags:
        return np.asarray((self.outcome >= PENDING) & ~self.timed_out)

    @cached_property
    def latency_at_most(self) -> Floats:
        return np.where((self.outcome == TIMEOUT) | (self.outcome >= PENDING), np.inf, self.latency)

    def counted(self) -> "Jobs":
        """Those that enter rates and percentiles: neither unsent nor orphaned."""
        keep = (self.outcome != UNSENT) & (self.outcome != ORPHAN)
        return self if keep.all() else self[keep]

    def as_of(self, time: float) -> "Jobs":
        """What was known of them then."""
        later = (self.outcome != UNSENT) & ~(self.ended <= time)
        outcome = np.where(later, PENDING, self.outcome).astype(np.int8)
        return replace(self, outcome=outcome, known_until=min(time, self.known_until))

    def positions(self, numbers: Positions) -> Positions:
        """Where the jobs with these numbers stand, or MISSING."""
        if not len(self):
            return np.full(len(numbers), MISSING)
        order = np.argsort(self.number, kind="stable")
        found = order[np.minimum(np.searchsorted(self.number, numbers, sorter=order), len(self) - 1)]
        return np.where(self.number[found] == numbers, found, MISSING)


_ARRAYS = [field.name for field in fields(Jobs)][:-2]


class _Generator:
    """A job's index is its place in each column."""

    def __init__(self) -> None:
        self.due, self.sent, self.ended = Column(np.float64), Column(np.float64), Column(np.float64)
        self.outcome, self.accepted, self.mix = Column(np.int8), Column(np.bool_), Column(np.int32)
        self.variables: dict[str, Column[np.int32]] = {}
        self.through = 0.0
        self.in_order = True

    def variable(self, name: str) -> Codes:
        column = self.variables.setdefault(name, Column(np.int32))
        column.pad(len(self.due), MISSING)
        return column.values

    def between(self, start: float, end: float) -> Positions:
        due = self.due.values
        if self.in_order:
            return np.arange(due.searchsorted(start), due.searchsorted(end))
        return np.flatnonzero((due >= start) & (due < end))


class JobLog:
    """Takes in intents and outcomes, and hands out `Jobs`."""

    def __init__(self, texts: Texts, prefix: str, deadline: float, mix: list[MixEntry]) -> None:
        self._texts, self._prefix, self._deadline, self._mix = texts, prefix, deadline, mix
        self._id = re.compile(rf"{re.escape(prefix)}-(\d{{1,9}})-(\d{{1,9}})")
        self._generators: dict[int, _Generator] = {}
        self.closed = False

    def __len__(self) -> int:
        return sum(len(generator.due) for generator in self._generators.values())

    @property
    def generators(self) -> list[int]:
        return sorted(self._generators)

    @property
    def through(self) -> float:
        return max((generator.through for generator in self._generators.values()), default=0.0)

    @property
    def first_due(self) -> float:
        return min((float(jobs.due.values[0]) for jobs in self._generators.values() if len(jobs.due)), default=np.inf)

    @property
    def next_job(self) -> tuple[int, int]:
        """The generator and the index that it will have."""
        newest = max(self._generators)
        return newest, len(self._generators[newest].due)

    def intend(self, record: Intents) -> None:
        jobs = self._generators.setdefault(record.generator, _Generator())
        start = len(jobs.due)
        if record.first > start or any(entry >= max(len(self._mix), 1) for entry in record.mix):
            raise Invalid(
                f"the evidence is damaged: load generator {record.generator} has a missing or invalid record of "
                f"job {start}"
            )
        known = start - record.first
        jobs.due.extend(record.due[known:])
        jobs.mix.extend(record.mix[known:])
        jobs.in_order &= bool((np.diff(jobs.due.values[max(start - 1, 0) :]) >= 0).all())
        size = len(jobs.due)
        jobs.mix.pad(size, MISSING)
        jobs.sent.pad(size, np.nan)
        jobs.ended.pad(size, np.nan)
        jobs.outcome.pad(size, PENDING)
        jobs.accepted.pad(size, False)
        self._remember(jobs, dict(enumerate(record.replayed[known:], start)))

    def conclude(self, record: Outcomes) -> None:
        jobs = self._generators.setdefault(record.generator, _Generator())
        if max([*record.index, *record.values, *record.errors], default=-1) >= len(jobs.due):
            raise Invalid(
                f"the evidence is damaged: load generator {record.generator} has an outcome for a job that it "
                "never planned"
            )
        index = np.array(record.index, np.int64)
        jobs.sent.values[index] = record.sent
        jobs.ended.values[index] = record.ended
        jobs.outcome.values[index] = [_CODES[outcome] for outcome in record.outcome]
        jobs.accepted.values[index] = record.accepted
        jobs.through = max(jobs.through, record.through)
        self._remember(jobs, record.values)
        self._remember(jobs, {index: {_ERROR: error} for index, error in record.errors.items()})

    def _remember(self, jobs: _Generator, values: Mapping[int, Mapping[str, JsonValue]]) -> None:
        for name in sorted({name for variables in values.values() for name in variables}):
            holders = [index for index, variables in values.items() if name in variables]
            jobs.variable(name)[holders] = self._texts.codes(values[index][name] for index in holders)

    def between(self, start: float, end: float) -> Jobs:
        """The jobs due from `start` up to, but not at, `end`."""
        newest = max(self._generators, default=0)
        parts = []
        for number, jobs in sorted(self._generators.items()) or [(0, _Generator())]:
            index = jobs.between(start, end)
            outcome = jobs.outcome.values[index]
            if self.closed or number != newest:
                outcome[outcome == PENDING] = ORPHAN
            times = [column.values[index] for column in (jobs.due, jobs.sent, jobs.ended)]
            numbers = index + (number << _INDEX_BITS)
            parts.append([numbers, *times, outcome, jobs.accepted.values[index], jobs.mix.values[index]])
        joined = parts[0] if len(parts) == 1 else [np.concatenate(column) for column in zip(*parts, strict=True)]
        columns: dict[str, Any] = dict(zip(_ARRAYS, joined, strict=True))
        found = Jobs(**columns, deadline=self._deadline, known_until=self.through)
        return found if (np.diff(found.due) >= 0).all() else found[np.argsort(found.due, kind="stable")]

    def gaps(self) -> list[tuple[float, float]]:
        """The spans between one generator's last record and the next one's first job."""
        started = [jobs for _, jobs in sorted(self._generators.items()) if len(jobs.due)]
        spans = []
        for old, new in pairwise(started):
            resumed = float(new.due.values[0])
            spans.append((min(max(old.through, float(old.due.values[0])), resumed), resumed))
        return spans

    def ids(self, jobs: Jobs) -> Iterator[str]:
        for generator, index in zip(jobs.generator.data, jobs.index.data, strict=True):
            yield f"{self._prefix}-{generator}-{index}"

    def number_of(self, job_id: str | None) -> int:
        found = self._id.fullmatch(job_id or "")
        return (int(found[1]) << _INDEX_BITS) + int(found[2]) if found else MISSING

    def variable(self, jobs: Jobs, name: str) -> Codes:
        """Each job's `state`, `tenant`, or captured, replayed or mixed-in variable, as a code in the run's texts."""
        if name == "job_id":
            return self._texts.codes(self.ids(jobs))
        mixed = [entry.tenant if name == "tenant" and entry.tenant else entry.vars.get(name) for entry in self._mix]
        codes = self._texts.codes([*mixed, None])[jobs.mix if self._mix else np.full(len(jobs), MISSING)]
        for number, generator in self._generators.items():
            if name in generator.variables:
                own = np.flatnonzero(jobs.generator == number)
                recorded = generator.variable(name)[jobs.index[own]]
                codes[own] = np.where(recorded == MISSING, codes[own], recorded)
        return codes

    def errors(self, jobs: Jobs) -> Codes:
        return self.variable(jobs, _ERROR)

    def variable_names(self) -> list[str]:
        recorded = {name for generator in self._generators.values() for name in generator.variables}
        names = recorded | {"tenant"} | {name for entry in self._mix for name in entry.vars}
        return sorted(name for name in names if not name.startswith(" "))
