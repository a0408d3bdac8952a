"""Reading a source, and keeping this run's rows as evidence."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from pydantic import JsonValue

from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.judge.wording import counted
from drillyard.records.evidence import JOB_COLUMN, Census, Note, Rows, Section
from drillyard.spec.sources import Effect, JobSource
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text

INVARIANTS_EVERY = 0.5
_ROWS_PER_RECORD = 10_000
_VIOLATIONS_KEPT = 1000
_CELL_LENGTH = 500
_ROWS_SAMPLED = 100

Columns = dict[str, list[JsonValue]]


@dataclass(frozen=True)
class Reading:
    section: Section
    name: str
    columns: Columns = field(default_factory=dict)
    error: str = ""
    warning: str = ""
    total: int = 0
    """The source's rows, those of other runs included."""
    rows_hold_ids: bool = False

    def census(self, when: Literal["baseline", "final"], at: float) -> Census:
        counts = {"rows": self.total, "unmatched": self.total - self.count, "rows_hold_ids": self.rows_hold_ids}
        return Census.model_validate({"at": at, "effect": self.name, "when": when, **counts})

    @property
    def count(self) -> int:
        return max(map(len, self.columns.values()), default=0)


def job_sources(target: Target) -> dict[tuple[Section, str], JobSource]:
    sources: dict[tuple[Section, str], JobSource] = {("effects", name): each for name, each in target.ledgers.items()}
    if target.dispositions:
        sources["dispositions", "dispositions"] = target.dispositions
    if target.steps:
        sources["steps", "steps"] = target.steps
    return sources


async def read(run: Run, section: Section, name: str, tries: int = 1) -> Reading:
    try:
        rows = await run.reader.rows(section, name)
    except Unavailable as error:
        if tries == 1:
            return Reading(section, name, error=str(error))
        await asyncio.sleep(0.5)
        return await read(run, section, name, tries - 1)
    return await of_rows(run, section, name, rows)


async def of_rows(run: Run, section: Section, name: str, rows: list[dict[str, JsonValue]]) -> Reading:
    if section == "invariants":
        return Reading(section, name, _violations(run, rows[:_VIOLATIONS_KEPT]))
    source = job_sources(run.target)[section, name]
    columns, hold_ids = await asyncio.to_thread(_of_this_run, run, section, source, rows)
    # A shared table may rightly hold rows of no job, so these are no error.
    blank = await asyncio.to_thread(sum, (row[source.job_id] in (None, "") for row in rows))
    warning = (
        f"in source {name}, {blank:,} of {counted(len(rows), 'row')} had a blank {source.job_id} column. "
        "Such a row counts for a job only if it holds the job's id in another column"
    )
    return Reading(section, name, columns, warning=warning if blank else "", total=len(rows), rows_hold_ids=hold_ids)


async def record(
    run: Run, reading: Reading, when: Literal["baseline", "watch", "final"], at: float, key: str | None = None
) -> None:
    if reading.warning and when == "final":
        await run.record(Note(at=at, about="warning", text=reading.warning), f"blank-{reading.section}-{reading.name}")
    if when == "final" and reading.section == "effects" and not reading.error:
        await run.record(reading.census(when, at))
    for first in range(0, max(reading.count, 1), _ROWS_PER_RECORD):
        columns = {name: values[first : first + _ROWS_PER_RECORD] for name, values in reading.columns.items()}
        rows = Rows(
            at=at, section=reading.section, name=reading.name, reading=when, columns=columns, error=reading.error
        )
        await run.record(rows, key and f"{key}-{first}")


def violated(run: Run) -> bool:
    return any(reading.size for name in run.target.invariants for reading in run.history.readings("invariants", name))


def _violations(run: Run, rows: list[dict[str, JsonValue]]) -> Columns:
    def kept(value: JsonValue) -> JsonValue:
        text = as_text(value)
        clean = run.registered.scrub(text)[:_CELL_LENGTH]
        return value if clean == text else clean

    # A row with no columns is a violation all the same.
    names = list(dict.fromkeys(name for row in rows for name in row)) or ["row"]
    return {run.registered.scrub(name): [kept(row.get(name)) for row in rows] for name in names} if rows else {}


def _of_this_run(
    run: Run, section: Section, source: JobSource, rows: list[dict[str, JsonValue]]
) -> tuple[Columns, bool]:
    """Also says whether the rows that have a job's key hold its id too."""
    scrub, keys = run.scrub_judged, run.history.join_keys(source)
    job_in = partial(_job_in, _id_pattern(run.opened.job_prefix), run.opened.job_prefix)
    ours: list[tuple[str | None, dict[str, JsonValue]]] = []
    by_id: list[JsonValue] = []
    for row in rows:
        # A job's id is recorded as it is, even where a secret happens to occur in it. Other keys are recorded masked.
        if (key := as_text(row[source.job_id])) in keys or (key := scrub(key)) in keys:
            ours.append((key, row))
            by_id.append(None)
        elif isinstance(source, Effect) and (job := job_in(row)):
            ours.append((None, row))
            by_id.append(job)
    columns: Columns = {"key": [key for key, _ in ours]}
    if any(by_id):
        columns[JOB_COLUMN] = by_id
    sample = [row for key, row in ours[:_ROWS_SAMPLED] if key]
    if isinstance(source, Effect):
        texts, times = list(source.each), {"at": source.at} if source.at else {}
    elif section == "steps":
        texts, times = ["step"], {"started": "started", "ended": "ended"}
    else:
        assert section == "dispositions", section
        texts, times = ["status"], {}
    for name in texts:
        columns[name] = [scrub(as_text(row.get(name, ""))) for _, row in ours]
    for name, column in times.items():
        columns[name] = [row.get(column) for _, row in ours]
    return columns, bool(sample) and all(map(job_in, sample))


def _id_pattern(prefix: str) -> re.Pattern[str]:
    """Systems change an id's case and separators, and put it inside longer texts."""
    return re.compile(rf"{re.escape(prefix)}(?:[-_. ]|%2D)(\d{{1,9}})(?:[-_. ]|%2D)(\d{{1,9}})", re.IGNORECASE)


def _job_in(pattern: re.Pattern[str], prefix: str, row: dict[str, JsonValue]) -> str | None:
    """The one job whose id stands anywhere in the row. A row that names several, such as a batch, is nobody's."""
    found = set(pattern.findall(str(row)))
    return "-".join([prefix, *found.pop()]) if len(found) == 1 else None
