"""Runs and their append-only evidence, in PostgreSQL."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

import asyncpg
import orjson

from drillyard.errors import Invalid, Refused
from drillyard.evidence import chain
from drillyard.evidence.database import Database
from drillyard.records.evidence import Opened, Record
from drillyard.records.requests import Heading
from drillyard.records.result import ONLY_WATCHED, Result
from drillyard.spec.drill import LEARN

if TYPE_CHECKING:
    from drillyard.judge.history.run import History

_PAGE = 100
_RESULT_COLUMNS = "run_id, kind, drill, target, labels, started, result"
_APPEND = """
with moved as (
    update runs set records = records + 1, head = sha256(head || $5), closed = $3 = 'closed'
    where run_id = $1 and not closed and not exists (select from evidence where run_id = $1 and key = $2)
    returning records, head
)
insert into evidence select $1, records, $2, $3, $4, head from moved returning seq
"""


@dataclass(frozen=True)
class Control:
    records: int
    head: str
    closed: bool
    generator: int
    generator_started: float | None
    load_ended: bool
    halted: bool


class Selection(TypedDict, total=False):
    drill: str | None
    target: str | None
    verdict: str | None
    labels: Mapping[str, str]
    since: datetime | None
    until: datetime | None
    parent: str | None
    members: bool
    """False leaves out the runs inside suites, and an exploration's first run of its program if that went well."""
    running: bool
    """True keeps only the runs that have not ended."""
    limit: int | None


class Listed(NamedTuple):
    run_id: str
    started: datetime
    ended: bool


class Store(Database):
    async def begin(self, heading: Heading) -> None:
        """Adds a run to the list. Repeating the call is harmless, but a different request under the same id raises."""
        await self.fetch(
            "insert into runs (run_id, kind, drill, target, request_digest, labels, parent)"
            " values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing",
            heading.run_id,
            heading.kind,
            heading.drill,
            heading.target,
            heading.request_digest,
            orjson.dumps(heading.labels).decode(),
            heading.parent,
        )
        await self.has(heading)

    async def has(self, heading: Heading) -> bool:
        rows = await self.fetch("select request_digest from runs where run_id = $1", heading.run_id)
        if rows and rows[0][0] != heading.request_digest:
            raise Refused(
                f"run {heading.run_id} already exists, with a different drill, target or labels: choose another id"
            )
        return bool(rows)

    async def append(self, run_id: str, record: Record, key: str | None = None) -> bool:
        """False if the run is closed or already has a record with this key, so a retried step adds nothing twice."""
        body = chain.encode(record)
        try:
            return bool(
                await self.fetch(_APPEND, run_id, key or uuid.uuid4().hex, record.kind, body, chain.body_digest(body))
            )
        except asyncpg.UniqueViolationError:
            return False

    async def entries(self, run_id: str, after: int = 0) -> AsyncIterator[chain.Entry]:
        while True:
            rows = await self.fetch(
                "select seq, kind, body, hash from evidence where run_id = $1 and seq > $2 and seq <= $2 + $3"
                " order by seq",
                run_id,
                after,
                _PAGE,
            )
            for seq, kind, body, digest in rows:
                yield chain.Entry(seq, kind, body, digest.hex())
            if not rows or rows[-1]["seq"] < after + _PAGE:
                return
            after += _PAGE

    async def history(self, run_id: str) -> "History":
        from drillyard.judge.history.run import History  # Brings numpy, which starting or listing runs does not need.

        history = History()
        async for entry in self.entries(run_id):
            history.add(entry.record())
        return history

    async def control(self, run_id: str) -> Control:
        rows = await self.fetch(
            "select records, encode(head, 'hex'), closed, generator, extract(epoch from generator_started)::float8,"
            " load_ended, exists (select from halt) from runs where run_id = $1",
            run_id,
        )
        if not rows:
            raise Invalid(f"there is no run {run_id}")
        return Control(*rows[0])

    async def next_generator(self, run_id: str) -> int:
        """Job ids carry this number, and it is never given twice."""
        [(generator,)] = await self.fetch(
            "update runs set generator = generator + 1, generator_started = clock_timestamp() where run_id = $1"
            " returning generator",
            run_id,
        )
        return int(generator)

    async def end_load(self, run_id: str) -> None:
        await self.fetch("update runs set load_ended = true where run_id = $1", run_id)

    async def finish(self, result: Result) -> None:
        """Stores a run's result. If it already has one, that one is kept."""
        await self.fetch(
            "update runs set closed = true, verdict = $2, result = $3 where run_id = $1 and result is null",
            result.run_id,
            result.verdict,
            result.model_dump_json(),
        )

    async def result(self, run_id: str) -> Result | None:
        """For a run that has not ended, a bare result with the status `running`."""
        rows = await self.fetch(f"select {_RESULT_COLUMNS} from runs where run_id = $1", run_id)
        return _result(rows[0]) if rows else None

    async def results(self, **wanted: Unpack[Selection]) -> list[Result]:
        """Newest first."""
        return [_result(row) for row in await self._select(_RESULT_COLUMNS, wanted)]

    async def listing(self, **wanted: Unpack[Selection]) -> list[Listed]:
        """Newest first. It reads no result, so it is quick for any number of runs."""
        return [Listed(*row) for row in await self._select("run_id, started, result is not null", wanted)]

    async def results_of(self, run_ids: Sequence[str]) -> list[Result]:
        """Newest first."""
        rows = await self.fetch(
            f"select {_RESULT_COLUMNS} from runs where run_id = any($1) order by started desc", run_ids
        )
        return await asyncio.to_thread(list, map(_result, rows))

    async def _select(self, columns: str, wanted: Selection) -> list[asyncpg.Record]:
        return await self.fetch(
            f"select {columns} from runs"
            " where ($1::text is null or drill = $1) and ($2::text is null or target = $2)"
            " and ($3::text is null or verdict = $3) and labels @> $4"
            " and ($5::timestamptz is null or started >= $5) and ($6::timestamptz is null or started < $6)"
            " and ($7::text is null or parent = $7) and ($8 or parent is null) and (not $9 or result is null)"
            " and ($8 or drill <> $11 or (result::json ->> 'reason') is distinct from $12)"
            " order by started desc limit $10",
            wanted.get("drill"),
            wanted.get("target"),
            wanted.get("verdict"),
            orjson.dumps(dict(wanted.get("labels", {}))).decode(),
            wanted.get("since"),
            wanted.get("until"),
            wanted.get("parent"),
            wanted.get("members", True),
            wanted.get("running", False),
            wanted.get("limit"),
            LEARN,
            ONLY_WATCHED,
        )

    async def previous(self, run_id: str) -> str | None:
        """The last judged run of the same drill on the same target. An earlier repeat counts as one run."""
        rows = await self.fetch(
            "select earlier.run_id from runs earlier join runs own using (drill, target)"
            " left join runs whole on whole.run_id = earlier.parent"
            " where own.run_id = $1 and earlier.started < own.started and earlier.verdict <> 'refused'"
            " and earlier.run_id is distinct from own.parent"
            " and (whole.kind is distinct from 'repeat' or whole.run_id = own.parent)"
            " order by earlier.started desc limit 1",
            run_id,
        )
        return str(rows[0][0]) if rows else None

    async def find(self, prefix: str) -> str:
        """The run with this id, or the only one whose id starts so. A suite is preferred to its own members.

        `latest` is the newest run, unless a run has that very id.
        """
        rows = await self.fetch(
            "select run_id from runs where starts_with(run_id, $1)"
            " and (run_id = $1 or parent is null or not starts_with(parent, $1))"
            " order by length(run_id), run_id limit 5",
            prefix,
        )
        found: list[str] = [row[0] for row in rows]
        if prefix == "latest" and prefix not in found:
            found = [run.run_id for run in await self.listing(members=False, limit=1)]
            if not found:
                raise Invalid("there is no latest run, because no drill has run yet")
        if not found:
            raise Invalid(f"there is no run {prefix}: `drillyard list` shows the runs")
        if len(found) > 1 and found[0] != prefix:
            raise Invalid(f"several run ids start with {prefix}, such as {', '.join(found)}: give more of the id")
        return found[0]

    async def opened(self, run_id: str) -> Opened | None:
        rows = await self.fetch("select body from evidence where run_id = $1 and seq = 1 and kind = 'opened'", run_id)
        return Opened.model_validate_json(rows[0][0]) if rows else None

    async def prune(self, before: datetime) -> int:
        """Deletes runs that began before this time and have ended with their cleanup confirmed."""
        rows = await self.fetch(
            "delete from runs where parent is null and started < $1 and result::json ->> 'cleanup' = 'confirmed'"
            " returning run_id",
            before,
            timeout=None,
        )
        return len(rows)

    async def set_halted(self, halted: bool) -> None:
        await self.fetch("insert into halt default values on conflict do nothing" if halted else "delete from halt")

    async def halted(self) -> bool:
        return bool(await self.fetch("select from halt"))


def _result(row: asyncpg.Record) -> Result:
    if row["result"] is not None:
        return Result.model_validate_json(row["result"])
    return Result(
        run_id=row["run_id"],
        kind=row["kind"],
        drill=row["drill"],
        target=row["target"],
        labels=orjson.loads(row["labels"]),
        started=row["started"],
        status="running",
    )
