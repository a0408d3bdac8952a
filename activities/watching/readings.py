"""Reading a source, and keeping this run's rows as evidence."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.judge.wording import counted
from drillyard.records.evidence import Note, Rows, Section
from drillyard.spec.sources import Effect, JobSource
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text

INVARIANTS_EVERY = 0.5
_ROWS_PER_RECORD = 10_000
_VIOLATIONS_KEPT = 1000
_CELL_LENGTH = 500

Columns = dict[str, list[JsonValue]]


@dataclass(frozen=True)
class Reading:
    section: Section
    name: str
    columns: Columns = field(default_factory=dict)
    error: str = ""
    warning: str = ""

    @property
    def count(self) -> int:
        return max(map(len, self.columns.values()), default=0)


def job_sources(target: Target) -> dict[tuple[Section, str], JobSource]:
    sources: dict[tuple[Section, str], JobSource] = {("effects", name): each for name, each in target.effects.items()}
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
    if section == "invariants":
        return Reading(section, name, _violations(run, rows[:_VIOLATIONS_KEPT]))
    source = job_sources(run.target)[section, name]
    columns = await asyncio.to_thread(_of_this_run, run, section, source, rows)
    # A shared table may rightly hold rows of no job, so these are no error.
    blank = await asyncio.to_thread(sum, (row[source.job_id] in (None, "") for row in rows))
    warning = (
        f"in source {name}, {blank:,} of {counted(len(rows), 'row')} had a blank {source.job_id} column. "
        "Such rows match no job, so they were ignored"
    )
    return Reading(section, name, columns, warning=warning if blank else "")


async def record(
    run: Run, reading: Reading, when: Literal["baseline", "watch", "final"], at: float, key: str | None = None
) -> None:
    if reading.warning and when == "final":
        await run.record(Note(at=at, about="warning", text=reading.warning), f"blank-{reading.section}-{reading.name}")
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


def _of_this_run(run: Run, section: Section, source: JobSource, rows: list[dict[str, JsonValue]]) -> Columns:
    scrub, keys = run.registered.scrub, run.history.join_keys(source)
    # A job's id is recorded as it is, even where a secret happens to occur in it. Other keys are recorded scrubbed.
    ours = [(key, row) for row in rows if (key := as_text(row[source.job_id])) in keys or (key := scrub(key)) in keys]
    columns: Columns = {"key": [key for key, _ in ours]}
    if isinstance(source, Effect):
        texts, times = list(source.each), {"at": source.at} if source.at else {}
    elif section == "steps":
        texts, times = ["step"], {"started": "started", "ended": "ended"}
    else:
        assert section == "dispositions", section
        texts, times = ["status"], {}
    declared = _mix_values(run.target)
    for name in texts:
        cells = (as_text(row.get(name, "")) for _, row in ours)
        columns[name] = [cell if cell in declared else scrub(cell) for cell in cells]
    for name, column in times.items():
        columns[name] = [row.get(column) for _, row in ours]
    return columns


def _mix_values(target: Target) -> set[str]:
    """The recorded target shows these unmasked, so the judge expects them unmasked in rows too."""
    found = [value for entry in (target.job.mix if target.job else []) for value in entry.vars.values()]
    return {as_text(item) for value in found for item in (value if isinstance(value, list) else [value])}
