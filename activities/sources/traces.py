"""Recorded traffic as arrivals for the load generator, read as a stream."""

import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from drillyard.activities.sources.formats import times
from drillyard.activities.sources.formats.rows import Numbered, Row
from drillyard.activities.sources.trace_rows import TraceRows
from drillyard.errors import Invalid
from drillyard.spec.drill import MAX_RATE, Drill, Load, Replay
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Trace
from drillyard.spec.templates import as_text
from drillyard.spec.validation import OWN_VARIABLES, open_variables, used_variables

LOOK_AHEAD = 10_000
"""Rows may be out of order by this many: a span is written when it ends, not when it starts."""
_ARRIVALS_CHECKED = 200_000


class Arrival(NamedTuple):
    offset: float
    """Seconds after the first arrival, with the replay's speed already applied."""
    tenant: str | None
    vars: dict[str, JsonValue]


def arrivals(registered: Registered, replay: Replay) -> Iterator[Arrival]:
    """In order of time. Raises Invalid on reaching what it cannot read."""
    target = registered.live
    trace = target.traces[replay.trace]
    path = Path(target.folder or "", trace.file)
    wanted = trace.vars or {name: name for name in sorted(open_variables(target))}
    tenant = trace.tenant or ("tenant" if "tenant" in used_variables(target) else None)
    columns = [trace.at, *filter(None, [tenant]), *wanted.values()]
    try:
        yield from _paced(_in_order(_dated(iter(TraceRows(path, trace, columns)), trace)), trace, replay.speed)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Invalid(registered.scrub(f"trace {replay.trace} ({path}) cannot be read: {cause}")[:500]) from None


def check(registered: Registered, drill: Drill) -> None:
    """Blocks. Reads the start of a replayed trace, so that a bad one is refused before anything is injected."""
    if not isinstance(drill.load, Load) or not (replay := drill.load.replay):
        return
    planned = drill.baseline + sum(stage.duration + drill.recover_within for stage in drill.stages)
    last = 0.0
    for count, (last, _, _) in enumerate(arrivals(registered, replay)):
        if last > planned or count == _ARRIVALS_CHECKED:
            return
    if last <= drill.baseline + sum(stage.duration for stage in drill.stages):
        part = "within the baseline" if last <= drill.baseline else "before the last stage ends"
        raise Invalid(
            f"trace {replay.trace} lasts only {last:g}s at speed {replay.speed:g}, so it would end {part}. "
            "Lower `speed`, shorten the drill, or record a longer trace"
        )


class _Timed(NamedTuple):
    at: float
    position: int
    place: str
    row: Row


def _dated(rows: Numbered, trace: Trace) -> Iterator[_Timed]:
    absolute, first = None, None
    for position, (place, row) in enumerate(rows):
        try:
            at = times.seconds(row[trace.at], trace.dates)
            first = at if first is None else first
            if 36_526 <= first < 73_051 and at % 1:
                raise ValueError(f"{at} looks like a spreadsheet's day number: export dates, or seconds counted from 0")
            if absolute is not None and absolute != times.is_date(at):
                raise ValueError("some rows have dates and others have seconds from a start: use one form in all rows")
        except ValueError as error:
            raise ValueError(f"{place}, column {trace.at!r}: {error}") from None
        absolute = times.is_date(at)
        yield _Timed(at, position, place, row)
    if absolute is None:
        raise ValueError("it has no rows or spans to replay")


def _in_order(rows: Iterable[_Timed]) -> Iterator[_Timed]:
    ahead: list[_Timed] = []
    given = -float("inf")
    for row in rows:
        if row.at < given:
            raise ValueError(f"{row.place} is more than {LOOK_AHEAD:,} rows out of order: sort the file by time")
        heapq.heappush(ahead, row)
        if len(ahead) > LOOK_AHEAD:
            given = ahead[0].at
            yield heapq.heappop(ahead)
    yield from sorted(ahead)


def _paced(rows: Iterable[_Timed], trace: Trace, speed: float) -> Iterator[Arrival]:
    first, second, count = None, 0, 0
    for at, _, place, row in rows:
        first = at if first is None else first
        offset = round((at - first) / speed, 6)
        second, count = int(offset), count + 1 if int(offset) == second else 1
        if count > MAX_RATE:
            raise ValueError(
                f"near {place}, replaying at speed {speed:g} would exceed the limit of {MAX_RATE} jobs a second: "
                "lower `speed`"
            )
        tenant = row.get(trace.tenant or "tenant")
        values = {name: row[column] for name, column in trace.vars.items()} if trace.vars else row
        variables = {name: value for name, value in values.items() if name not in OWN_VARIABLES}
        yield Arrival(offset, None if tenant in (None, "") else as_text(tenant), variables)
