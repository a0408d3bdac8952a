"""What every agent and coordinator has to work with."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from drillyard.targets.procurement.bus import Bus
from drillyard.targets.procurement.journal import Journal
from drillyard.targets.procurement.messages import Quote, Transient
from drillyard.targets.procurement.retries import Retrier
from drillyard.targets.procurement.roll_call import RollCall
from drillyard.targets.procurement.settings import Settings, address
from drillyard.targets.procurement.store import Store
from drillyard.targets.procurement.tools import Tool


class Member:
    def __init__(self, settings: Settings, process: str, replica: int) -> None:
        self.settings, self.policies, self.timings = settings, settings.policies, settings.timings
        self.name = f"{process}-{replica}"
        self.roll_call = RollCall(self.name)
        # Every second purchaser stands in another zone, with its own way to the store.
        zone = "store_b" if process == "purchaser" and replica % 2 else "store"
        self.store = Store(settings, address(zone), self.retrier())
        self.bus = Bus(settings, address("bus"), self.retrier())
        self.journal = Journal(settings, self.name, self.store, self.bus)
        self.suppliers, self.payments, self.model = (
            Tool(settings, address(service), self.name, self.retrier())
            for service in ("suppliers", "payments", "model")
        )
        self.last_quotes: dict[str, Quote] = {}

    def retrier(self) -> Retrier:
        return Retrier(self.settings, lambda: self.roll_call.say("retries"))

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[asyncio.TaskGroup]:
        await self.bus.open()
        # A process that starts while the store is away connects when it first needs to.
        with contextlib.suppress(Transient):
            await self.store.fetch("select 1")
        try:
            async with asyncio.TaskGroup() as background:
                background.create_task(self.bus.stay_open())
                background.create_task(self.journal.write_behind())
                yield background
        finally:
            await self.close()

    async def close(self) -> None:
        for connection in (self.store, self.suppliers, self.payments, self.model):
            connection.close()
        await self.bus.close()
