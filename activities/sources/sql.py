"""Queries on the drilled system's PostgreSQL, each in a read-only transaction."""

import math
import re
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
from pydantic import JsonValue

from drillyard.spec.sources import Sql

# Strings, quoted names, comments and casts are matched first, so that they are passed over.
_TOKEN = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/ | (\$(?:[A-Za-z_]\w*)?\$).*?\1 | ::
        | (?P<parameter>:run_started\b)""",
    re.DOTALL | re.VERBOSE,
)


class Databases:
    def __init__(self, run_started: float) -> None:
        self._run_started = datetime.fromtimestamp(run_started, UTC)
        self._idle: defaultdict[str, list[asyncpg.Connection]] = defaultdict(list)

    async def fetch(self, sql: Sql, *, limit: int, timeout: float) -> list[asyncpg.Record]:
        """At most `limit` rows. The server gives up after `timeout`, in case the caller has."""
        query = _TOKEN.sub(lambda found: "($1::timestamptz)" if found["parameter"] else found[0], sql.query)
        connection = await self._connection(sql.dsn)
        try:
            await connection.execute(f"begin read only; set local statement_timeout = {math.ceil(timeout * 1000)}")
            cursor = await connection.cursor(query, *[self._run_started] * (query != sql.query))
            records = await cursor.fetch(limit)
            await connection.execute("rollback")
        except BaseException:
            # A polite rollback would hang on a database that the drill has frozen or cut off.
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

    def close(self) -> None:
        for connections in self._idle.values():
            while connections:
                connections.pop().terminate()


def plain(value: object) -> JsonValue:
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
        return [plain(item) for item in value]
    return str(value)
