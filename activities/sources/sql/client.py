"""Hands a query to the kind of database that its URL names."""

import asyncio
import itertools
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import asyncpg
from pydantic import JsonValue

from drillyard.activities.sources.client import ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats.rows import Numbered, Row
from drillyard.activities.sources.sql import mysql, sqlite
from drillyard.activities.sources.sql.postgres import Postgres
from drillyard.spec.sources import Sql


class SqlClient(SourceClient[Sql], ProbeClient[Sql]):
    errors = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
    outages = (asyncpg.PostgresConnectionError, asyncpg.OperatorInterventionError)

    def __init__(self) -> None:
        self._postgres = Postgres()

    def batches(self, settings: Sql, query: Query | RowsQuery) -> AsyncGenerator[Numbered, None]:
        # SQLAlchemy's URLs also name a driver, as in postgresql+psycopg://.
        dsn = re.sub(r"^(\w+)\+\w+://", r"\1://", settings.dsn)
        match dsn.partition("://")[0]:
            case "postgres" | "postgresql":
                return self._postgres.batches(dsn, settings.query, query)
            case "mysql" | "mariadb":
                return _one_batch(mysql.rows(dsn, settings.query, query))
            case "sqlite":
                return _one_batch(sqlite.rows(dsn, settings.query, query))
        raise ValueError(
            "`dsn` must be a URL such as postgresql://user@host/shop, mysql://user@host/shop or sqlite:///app.db"
        )

    async def value(self, settings: Sql, query: Query) -> JsonValue:
        rows: list[tuple[str, Row]] = []
        async with aclosing(self.batches(settings, query)) as batches:
            async for batch in batches:
                rows += await asyncio.to_thread(list, itertools.islice(batch, 2))
                if len(rows) > 1:
                    break
        if len(rows) != 1 or len(rows[0][1]) != 1:
            raise ValueError("a probe's query must return exactly one row of one column")
        value: JsonValue = rows[0][1].popitem()[1]
        return value

    async def aclose(self) -> None:
        self._postgres.close()


async def _one_batch(rows: Numbered) -> AsyncGenerator[Numbered, None]:
    """For a driver that blocks, and so does all its work in the reader's thread."""
    yield rows
