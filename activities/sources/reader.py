"""One run's way into the sources and probes that its target declares."""

import asyncio
import io
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import asyncpg
import httpx
import nats.errors
from pydantic import JsonValue

from drillyard.activities.sources.formats import tables, times
from drillyard.activities.sources.jetstream import Streams
from drillyard.activities.sources.sql import Databases, plain
from drillyard.activities.sources.web import Web
from drillyard.errors import DrillyardError, Unavailable
from drillyard.records.wire import MissingFile
from drillyard.spec.paths import pick
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Effect, JobSource, Probe, Source

Row = dict[str, JsonValue]

MAX_ROWS = 5_000_000
ROWS_TIMEOUT = 60.0
PROBE_TIMEOUT = 5.0
_REREADS = 5
_FAILURES = (
    DrillyardError,
    OSError,
    ValueError,
    LookupError,
    OverflowError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    httpx.HTTPError,
    httpx.InvalidURL,
    nats.errors.Error,
)


class Reader:
    def __init__(
        self, registered: Registered, read_on_host: Callable[[str, str], Awaitable[bytes]], run_started: float
    ) -> None:
        self._registered = registered
        self._read_on_host = read_on_host
        self._databases, self._web, self._streams = Databases(run_started), Web(), Streams()

    async def rows(self, section: str, name: str) -> list[Row]:
        """For dispositions and steps, `name` is the section's. The rows are not scrubbed of secrets."""
        declared = getattr(self._registered.live, section)
        source: Source = declared[name] if isinstance(declared, dict) else declared
        label = section if name == section else f"{section}.{name}"
        label += f" ({source.file})" if source.file else ""
        async with self._reading(label, ROWS_TIMEOUT):
            for _ in range(_REREADS):
                rows, whole = await self._rows(section, name, source)
                # A whole row of an invariant is a violation, whatever follows it.
                if whole or (rows and section == "invariants"):
                    return rows
                await asyncio.sleep(0.1)
            raise tables.Torn

    async def probe(self, name: str) -> float:
        async with self._reading(f"probe {name}", PROBE_TIMEOUT):
            value = await self._gauge(name, self._registered.live.probes[name])
            try:
                number = float(value) if isinstance(value, str | int | float) else math.nan
            except ValueError:
                number = math.nan
            if not math.isfinite(number):
                raise ValueError(f"it gave {'null' if value is None else repr(value)}, which is not a number")
            return number

    async def aclose(self) -> None:
        self._databases.close()
        await self._web.aclose()
        await self._streams.aclose()

    def _message(self, label: str, cause: str) -> str:
        # Scrubbed before it is cut, or the start of a secret could survive.
        return self._registered.scrub(f"{label} cannot be read: {cause}")[:500]

    @asynccontextmanager
    async def _reading(self, label: str, timeout: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise Unavailable(self._message(label, f"no answer within {timeout:g}s")) from None
        except MissingFile:
            cause = "the file does not exist; check its path, or create it empty if nothing may have been written yet"
            raise Unavailable(self._message(label, cause)) from None
        except _FAILURES as error:
            raise Unavailable(self._message(label, str(error) or type(error).__name__)) from None

    async def _rows(self, section: str, name: str, source: Source) -> tuple[list[Row], bool]:
        columns, dated = _columns(section, source)
        if source.sql:
            records = await self._databases.fetch(source.sql, limit=MAX_ROWS + 1, timeout=ROWS_TIMEOUT)
            found = _of_records(records)
        elif source.http:
            body, kind = await self._web.get(source.http.url, source.http.headers)
            found = _of_reply(body, source.http.path, columns, is_csv="csv" in kind)
        else:
            content = io.BytesIO(await self._read_on_host(section, name))
            is_csv = (source.file or "").lower().endswith((".csv", ".tsv"))
            whole = set(columns) - set(dated if section == "effects" else ()) if source.file else ()
            found = tables.unwrap(tables.read(content, columns, is_csv=is_csv, whole=whole), columns)
        return await asyncio.to_thread(_collect, found, section, source)

    async def _gauge(self, name: str, probe: Probe) -> JsonValue:
        if probe.sql:
            records = await self._databases.fetch(probe.sql, limit=2, timeout=PROBE_TIMEOUT)
            if len(records) != 1 or len(records[0]) != 1:
                raise ValueError("the query must give one row of one column")
            return plain(records[0][0])
        if probe.http:
            body, _ = await self._web.get(probe.http.url, probe.http.headers)
            return await asyncio.to_thread(_pick, body, probe.http.path)
        if probe.prometheus:
            return await self._web.prometheus(probe.prometheus)
        if probe.jetstream:
            return await self._streams.backlog(probe.jetstream, PROBE_TIMEOUT)
        return (await self._read_on_host("probes", name)).decode(errors="replace").strip()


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
    except tables.Torn:
        return rows, False
    return rows, True


def _time(value: JsonValue, source: Source) -> float | None:
    if value in (None, ""):
        return None
    time = times.seconds(value, source.dates)
    # A step's times are only subtracted, so any clock serves. An effect is placed among the run's own events.
    if isinstance(source, Effect) and not times.is_date(time):
        raise ValueError(f"{value!r} is not a date or a Unix time; a spreadsheet's count of days is not read")
    return time


def _of_records(records: list[asyncpg.Record]) -> tables.Numbered:
    for number, record in enumerate(records, 1):
        row = {column: plain(value) for column, value in record.items()}
        if len(row) < len(record):
            raise ValueError("two columns of the query have one name: tell them apart with AS")
        yield f"row {number}", row


def _pick(body: bytes, path: str) -> JsonValue:
    try:
        document = tables.parse_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"its reply is not JSON: {error}") from None
    return pick(document, path)


def _of_reply(body: bytes, path: str, columns: list[str], *, is_csv: bool) -> tables.Numbered:
    if path == "$":
        yield from tables.unwrap(tables.read(io.BytesIO(body), columns, is_csv=is_csv), columns)
    else:
        yield from tables.of_json(_pick(body, path), path)
