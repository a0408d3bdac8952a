"""Queries PostgreSQL in a read-only transaction."""

import math
from collections import defaultdict
from collections.abc import AsyncGenerator
from datetime import UTC, datetime

import asyncpg

from drillyard.activities.sources.client import NotCreatedYet, Query
from drillyard.activities.sources.formats.rows import Numbered
from drillyard.activities.sources.sql.statements import rows_of, with_run_started
from drillyard.system.postgres_urls import connection_arguments

_QUOTED = r"""\b[eE]'(?:\\.|[^'\\])*' | '[^']*' | "[^"]*" | (\$(?:[A-Za-z_]\w*)?\$).*?\1"""
_BATCH = 5000


class Postgres:
    def __init__(self) -> None:
        self._idle: defaultdict[str, list[asyncpg.Connection]] = defaultdict(list)

    async def batches(self, dsn: str, sql: str, query: Query) -> AsyncGenerator[Numbered, None]:
        """The server gets the timeout too, so that a query that the reader has cancelled does not keep running."""
        statement = with_run_started(sql, "($1::timestamptz)", _QUOTED)
        parameters = [] if statement == sql else [datetime.fromtimestamp(query.run_started, UTC)]
        timeout_ms, count = math.ceil(query.timeout * 1000), 0
        connection = await self._connection(dsn)
        try:
            await connection.execute(f"begin read only; set local statement_timeout = {timeout_ms}")
            cursor = await connection.cursor(statement, *parameters)
            while records := await cursor.fetch(_BATCH):
                yield rows_of(list(records[0].keys()), records, count)
                count += len(records)
            await connection.execute("rollback")
        except BaseException as error:
            # A rollback would hang on a database that the drill has frozen or cut off.
            connection.terminate()
            if isinstance(error, asyncpg.UndefinedTableError):
                raise NotCreatedYet(str(error)) from None
            raise
        self._idle[dsn].append(connection)

    async def _connection(self, dsn: str) -> asyncpg.Connection:
        while self._idle[dsn]:
            if not (connection := self._idle[dsn].pop()).is_closed():
                return connection
        # Unnamed statements work through a pooler such as PgBouncer.
        opened: asyncpg.Connection = await asyncpg.connect(**connection_arguments(dsn), statement_cache_size=0)
        return opened

    def close(self) -> None:
        for connections in self._idle.values():
            while connections:
                connections.pop().terminate()
