"""Reads the sources and probes of one run's target, whatever their kind."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar, cast

from pydantic import JsonValue

from drillyard.activities.sources.client import Client, NotCreatedYet, Query, RowsQuery
from drillyard.activities.sources.formats import tables, times
from drillyard.activities.sources.kinds import PROBES, SOURCES
from drillyard.errors import DrillyardError, Unavailable
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Effect, JobSource, Source

Row = dict[str, JsonValue]
_Client = TypeVar("_Client", bound=Client)

MAX_ROWS = 5_000_000
ROWS_TIMEOUT = 60.0
PROBE_TIMEOUT = 5.0
_REREADS = 5
_FAILURES = (DrillyardError, OSError, ValueError, LookupError, OverflowError)


class Reader:
    """Every failure to read is raised as `Unavailable`, with secrets masked."""

    def __init__(
        self, registered: Registered, read_on_injector: Callable[[str, str], Awaitable[bytes]], run_started: float
    ) -> None:
        self._registered = registered
        self._read_on_injector = read_on_injector
        self._run_started = run_started
        self._clients: dict[type[Client], Client] = {}

    async def rows(self, section: str, name: str) -> list[Row]:
        """For dispositions and steps, `name` is the section's name. Secrets in the rows are not masked."""
        declared = getattr(self._registered.live, section)
        source: Source = declared[name] if isinstance(declared, dict) else declared
        client = self._client(SOURCES[source.kind])
        label = section if name == section else f"{section}.{name}"
        if location := client.location(source.settings):
            label += f" ({location})"
        columns, dated = _columns(section, source)
        query = RowsQuery(
            timeout=ROWS_TIMEOUT,
            run_started=self._run_started,
            read_on_injector=lambda: self._read_on_injector(section, name),
            max_rows=MAX_ROWS,
            columns=columns,
            key_columns=set(columns) - set(dated if section == "effects" else ()),
        )
        async with self._reading(label, client, query):
            for _ in range(_REREADS):
                found = await client.rows(source.settings, query)
                rows, complete = await asyncio.to_thread(_collect, found, section, source)
                # One complete row of an invariant is a violation, even if the next row is still being written.
                if complete or (rows and section == "invariants"):
                    return rows
                await asyncio.sleep(0.1)
            raise tables.IncompleteLastRow

    async def probe(self, name: str) -> float:
        probe = self._registered.live.probes[name]
        client = self._client(PROBES[probe.kind])
        query = Query(PROBE_TIMEOUT, self._run_started, lambda: self._read_on_injector("probes", name))
        async with self._reading(f"probe {name}", client, query):
            value = await client.value(probe.settings, query)
            try:
                number = float(value) if isinstance(value, str | int | float) else math.nan
            except ValueError:
                number = math.nan
            if not math.isfinite(number):
                raise ValueError(f"it returned {'null' if value is None else repr(value)}, which is not a number")
            return number

    async def aclose(self) -> None:
        for client in list(self._clients.values()):
            await client.aclose()

    def _client(self, client_type: type[_Client]) -> _Client:
        if client_type not in self._clients:
            self._clients[client_type] = client_type()
        return cast(_Client, self._clients[client_type])

    @asynccontextmanager
    async def _reading(self, label: str, client: Client, query: Query) -> AsyncIterator[None]:
        failures: tuple[type[Exception], ...] = (*_FAILURES, *client.errors)
        try:
            async with asyncio.timeout(query.timeout):
                yield
        except TimeoutError:
            raise self._unreadable(label, f"there was no answer within {query.timeout:g}s") from None
        except NotCreatedYet as error:
            raise NotCreatedYet(str(self._unreadable(label, str(error)))) from None
        except failures as error:
            raise self._unreadable(label, str(error) or type(error).__name__) from None

    def _unreadable(self, label: str, cause: str) -> Unavailable:
        # Masked before it is cut, or the start of a secret could survive.
        return Unavailable(self._registered.scrub(f"{label} cannot be read: {cause}")[:500])


def _columns(section: str, source: Source) -> tuple[list[str], list[str]]:
    """The columns that each row must have, and those of them that hold times."""
    if isinstance(source, Effect):
        dated = [source.at] if source.at else []
        return [source.job_id, *source.each, *dated], dated
    if not isinstance(source, JobSource):
        return [], []
    if section == "steps":
        return [source.job_id, "step", "started", "ended"], ["started", "ended"]
    return [source.job_id], []


def _collect(found: tables.Numbered, section: str, source: Source) -> tuple[list[Row], bool]:
    columns, dated = _columns(section, source)
    rows: list[Row] = []
    try:
        for place, row in tables.require(found, columns):
            if len(rows) == MAX_ROWS:
                raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows")
            for column in dated:
                try:
                    row[column] = _time(row[column], source)
                except ValueError as error:
                    raise ValueError(f"{place}, column {column!r}: {error}") from None
            rows.append(row)
    except tables.IncompleteLastRow:
        return rows, False
    return rows, True


def _time(value: JsonValue, source: Source) -> float | None:
    if value in (None, ""):
        return None
    time = times.seconds(value, source.dates)
    # A step's times are only subtracted, so any clock will do. An effect is placed among the run's own events.
    if isinstance(source, Effect) and not times.is_date(time):
        raise ValueError(
            f"{value!r} is not a date or a Unix time. If it is a spreadsheet's day number, export it as a date"
        )
    return time
