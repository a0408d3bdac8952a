"""Connections to the evidence database, its clock, and its migrations."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import resources
from typing import Any, Self

import asyncpg

from drillyard.errors import Invalid, Unavailable
from drillyard.system.postgres_urls import connection_arguments

_TIMEOUT = 15.0
_MIGRATION_LOCK = 0x6472696C6C
_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
)
_USAGE_ERRORS = (
    asyncpg.ClientConfigurationError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.DataError,
)


async def _nothing_to_reset(_connection: object) -> None:
    """No session state is ever set, so the pool's own reset would only double the round trips."""


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool
        self._clock_offset = 0.0

    @classmethod
    async def connect(cls, dsn: str) -> Self:
        try:
            arguments = connection_arguments(dsn)
        except ValueError as error:
            raise Invalid(f"the evidence database cannot be used: {error}") from None
        database = cls(await asyncpg.create_pool(**arguments, min_size=0, max_size=10, reset=_nothing_to_reset))
        try:
            await database._migrate()
            await database._read_clock()
        except BaseException as error:
            database._pool.terminate()
            # The server refuses a parameter of the URL that it does not know.
            if isinstance(error, ValueError | asyncpg.UndefinedObjectError) and not isinstance(error, Invalid):
                raise Invalid(f"the URL of the evidence database cannot be used: {error}") from None
            raise
        return database

    async def close(self) -> None:
        self._pool.terminate()

    def now(self) -> float:
        """The database's clock, so that workers on different hosts date their records alike."""
        return time.time() + self._clock_offset

    async def fetch(self, query: str, *arguments: Any, timeout: float | None = _TIMEOUT) -> list[asyncpg.Record]:
        async with self._connection(timeout) as connection:
            rows: list[asyncpg.Record] = await connection.fetch(query, *arguments)
            return rows

    @asynccontextmanager
    async def _connection(self, timeout: float | None) -> AsyncIterator[Any]:
        try:
            async with asyncio.timeout(timeout), self._pool.acquire() as connection:
                try:
                    yield connection
                except asyncio.CancelledError:
                    # The pool would wait for the server to confirm the cancel, which a frozen one never does.
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()
                    raise
        except _USAGE_ERRORS as error:
            raise Invalid(f"the evidence database rejected the connection or query: {error}") from None
        except _OUTAGES as error:
            raise Unavailable(f"the evidence database cannot be used: {str(error) or 'it did not answer'}") from None

    async def _read_clock(self) -> None:
        readings = []
        for _ in range(3):
            before = time.time()
            [(theirs,)] = await self.fetch("select extract(epoch from clock_timestamp())::float8")
            after = time.time()
            readings.append((after - before, theirs - (before + after) / 2))
        round_trip, offset = min(readings)
        # An offset within the measurement's own error is the same clock.
        self._clock_offset = offset if abs(offset) > round_trip / 2 else 0.0

    async def _migrate(self) -> None:
        files = (resources.files("drillyard.evidence") / "migrations").iterdir()
        migrations = {int(file.name[:4]): file for file in files if file.name.endswith(".sql")}
        async with self._connection(4 * _TIMEOUT) as connection, connection.transaction():
            await connection.execute("select pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await connection.execute("create table if not exists migrations (version integer primary key)")
            applied = await connection.fetchval("select coalesce(max(version), 0) from migrations")
            if applied > max(migrations):
                raise Invalid(
                    f"the evidence database was written by a newer Drillyard (its schema is version {applied}): "
                    "upgrade Drillyard on this machine"
                )
            for version in sorted(version for version in migrations if version > applied):
                await connection.execute(migrations[version].read_text())
                await connection.execute("insert into migrations values ($1)", version)
