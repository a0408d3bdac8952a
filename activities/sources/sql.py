"""The `sql` source and probe: one PostgreSQL query in a read-only transaction."""

import math
import re
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
from pydantic import JsonValue

from drillyard.activities.sources.client import ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats.tables import Numbered
from drillyard.spec.sources import Sql

# Strings, quoted names, comments and casts are matched first, so that they are skipped.
_TOKEN = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/ | (\$(?:[A-Za-z_]\w*)?\$).*?\1 | ::
        | (?P<parameter>:run_started\b)""",
    re.DOTALL | re.VERBOSE,
)


class SqlClient(SourceClient[Sql], ProbeClient[Sql]):
    errors = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self) -> None:
        self._idle: defaultdict[str, list[asyncpg.Connection]] = defaultdict(list)

    async def rows(self, settings: Sql, query: RowsQuery) -> Numbered:
        return _rows_of(await self._fetch(settings, query, limit=query.max_rows + 1))

    async def value(self, settings: Sql, query: Query) -> JsonValue:
        records = await self._fetch(settings, query, limit=2)
        if len(records) != 1 or len(records[0]) != 1:
            raise ValueError("a probe's query must return exactly one row of one column")
        return _as_json(records[0][0])

    async def _fetch(self, sql: Sql, query: Query, *, limit: int) -> list[asyncpg.Record]:
        """The server gets the timeout too, so that a query that the reader has cancelled does not keep running."""
        statement = _TOKEN.sub(lambda found: "($1::timestamptz)" if found["parameter"] else found[0], sql.query)
        parameters = [] if statement == sql.query else [datetime.fromtimestamp(query.run_started, UTC)]
        timeout_ms = math.ceil(query.timeout * 1000)
        connection = await self._connection(sql.dsn)
        try:
            await connection.execute(f"begin read only; set local statement_timeout = {timeout_ms}")
            cursor = await connection.cursor(statement, *parameters)
            records = await cursor.fetch(limit)
            await connection.execute("rollback")
        except BaseException:
            # A rollback would hang on a database that the drill has frozen or cut off.
            connection.terminate()
            raise
        self._idle[sql.dsn].append(connection)
        return records

    async def _connection(self, dsn: str) -> asyncpg.Connection:
        while self._idle[dsn]:
            if not (connection := self._idle[dsn].pop()).is_closed():
                return connection
        if not dsn.startswith(("postgres://", "postgresql://")):
            raise ValueError("`dsn` must be a PostgreSQL URL, as in postgresql://user@host:5432/database")
        # Unnamed statements work through a pooler such as PgBouncer.
        return await asyncpg.connect(dsn, statement_cache_size=0, server_settings={"application_name": "drillyard"})

    async def aclose(self) -> None:
        for connections in self._idle.values():
            while connections:
                connections.pop().terminate()


def _rows_of(records: list[asyncpg.Record]) -> Numbered:
    for number, record in enumerate(records, 1):
        row = {column: _as_json(value) for column, value in record.items()}
        if len(row) < len(record):
            raise ValueError("the query returns two columns with the same name. Rename one with AS")
        yield f"row {number}", row


def _as_json(value: object) -> JsonValue:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(value)
        return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple | asyncpg.Record):
        return [_as_json(item) for item in value]
    return str(value)
