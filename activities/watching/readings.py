"""Reading a source, and keeping this run's rows as evidence."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from drillyard.activities.runtime.run import Run
from drillyard.activities.sources.selection import Found, Wanted
from drillyard.activities.watching.ours import Columns, Ours
from drillyard.errors import Unavailable
from drillyard.judge.wording import counted
from drillyard.records.evidence import Census, Note, Rows, Section
from drillyard.spec.sources import JobSource
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text

INVARIANTS_EVERY = 0.5
_ROWS_PER_RECORD = 10_000
_VIOLATIONS_KEPT = 1000
_CELL_LENGTH = 500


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
    source = job_sources(run.target).get((section, name))
    ours = Ours(run, source) if source else None
    try:
        found = await run.reader.read(section, name, Wanted(ours.has) if ours else Wanted(most=_VIOLATIONS_KEPT))
    except Unavailable as error:
        if tries == 1:
            return Reading(section, name, error=str(error))
        await asyncio.sleep(0.5)
        return await read(run, section, name, tries - 1)
    await run.record_source_warnings()
    return await of_rows(ours, section, name, found) if ours else Reading(section, name, _violations(run, found.rows))


async def of_rows(ours: Ours, section: Section, name: str, found: Found) -> Reading:
    columns, hold_ids = await asyncio.to_thread(ours.columns, section, found.rows)
    # A shared table may rightly hold rows of no job, so these are no error.
    warning = (
        f"in source {name}, {found.blank:,} of {counted(found.total, 'row')} had a blank {ours.source.job_id} column. "
        "Such a row counts for a job only if it holds the job's id in another column"
    )
    return Reading(section, name, columns, "", warning if found.blank else "", found.total, hold_ids)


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
