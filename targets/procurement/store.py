"""PostgreSQL, over one connection for each process."""

import asyncio
import os
from typing import Any

import asyncpg

from drillyard.targets.procurement.messages import Order, Transient
from drillyard.targets.procurement.retries import Retrier, backoff
from drillyard.targets.procurement.settings import Settings

LAST_FENCE = 2**62

_SET_STATUS = """with written as (
    insert into orders (ref, need_in_days, status, reason, owner, fence) values ($1, $2, $3, $4, $5, $6)
    on conflict (ref) do update
    set status = excluded.status, reason = excluded.reason, owner = excluded.owner, fence = excluded.fence
    where not $7 or (orders.fence <= excluded.fence and orders.status not in ('paid', 'compensated'))
    returning ref, status, owner, fence)
insert into order_writes (ref, status, owner, fence) select * from written returning id"""


async def connect(address: tuple[str, int], database: str) -> "asyncpg.Connection[Any]":
    password = os.environ["MESH_POSTGRES_PASSWORD"]
    host, port = address
    return await asyncpg.connect(
        host=host, port=port, user="drillyard", password=password, database=database, ssl=False
    )


class Store:
    def __init__(self, settings: Settings, address: tuple[str, int], retrier: Retrier) -> None:
        self._settings, self._address, self._retrier = settings, address, retrier
        self._connection: asyncpg.Connection[Any] | None = None
        self._turn = asyncio.Lock()
        self._failing = False

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def fetch(self, sql: str, *arguments: object) -> list[Any]:
        return await self._retrier.call(lambda: self._once(sql, arguments))

    async def set_status(self, order: Order, status: str, owner: str, fence: int, reason: str = "") -> bool:
        """False if fencing refused it: the order has a later owner, or is finished."""
        fenced = self._settings.policies.fencing
        return bool(await self.fetch(_SET_STATUS, order.ref, order.need_in_days, status, reason, owner, fence, fenced))

    async def status(self, order: Order) -> str:
        return str((await self.fetch("select status from orders where ref = $1", order.ref))[0]["status"])

    async def until_reachable(self) -> None:
        while self._failing:
            try:
                await self._once("select 1", ())
            except Transient:
                await asyncio.sleep(backoff(self._settings.timings.backoff, 2))

    async def _once(self, sql: str, arguments: tuple[object, ...]) -> list[Any]:
        # Without deadlines, the driver's default holds: it waits for as long as the server takes.
        timeout = self._settings.timings.call_timeout if self._settings.policies.shrinking_deadlines else None
        try:
            async with asyncio.timeout(timeout), self._turn:
                rows = await self._query(sql, arguments)
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            self._failing = True
            raise Transient(f"the store: {error!r}") from error
        self._failing = False
        return rows

    async def _query(self, sql: str, arguments: tuple[object, ...]) -> list[Any]:
        if self._connection is None or self._connection.is_closed():
            self._connection = await connect(self._address, self._settings.database)
        try:
            return await self._connection.fetch(sql, *arguments)
        except asyncio.CancelledError:
            # The next query would wait for the server to confirm the cancellation, which a lost server never does.
            self._connection.terminate()
            raise
