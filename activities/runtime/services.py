"""The connections that a worker's activities share."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.service import RPCError

from drillyard.activities.runtime.run import Run
from drillyard.errors import Invalid, Refused
from drillyard.evidence.store import Store
from drillyard.evidence.tail import Tail
from drillyard.explore.explorers import Explorer
from drillyard.settings import Settings
from drillyard.spec.registry import Registered, Registry
from drillyard.targets.injector.control.client import InjectorClient

CURRENT: ContextVar["Services"] = ContextVar("services")


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(settings.home / "targets")
        self._store: Store | None = None
        self._connecting = asyncio.Lock()
        self._searchable = False
        self._runs: dict[str, Run] = {}
        self.explorers: dict[str, tuple[Explorer, int]] = {}
        """By run: its explorer, and how many of its drills that has taken."""

    @staticmethod
    def current() -> "Services":
        return CURRENT.get()

    async def store(self) -> Store:
        async with self._connecting:
            if self._store is None:
                if self.settings.database_url is None:
                    raise Invalid("the worker has no evidence database: set DRILLYARD_DATABASE_URL")
                self._store = await Store.connect(self.settings.database_url.get_secret_value())
            return self._store

    async def run(self, run_id: str) -> Run:
        """An opened run, up to date. It is kept between steps so that its evidence is read only once."""
        if run_id not in self._runs:
            store = await self.store()
            await self._forget_ended(store)
            tail = Tail(store, run_id)
            registered = self.registry.get((await tail.refresh()).opened.drill.target_reference, run_id)
            if run_id not in self._runs:
                self._runs[run_id] = Run(store, tail, registered, self.injector(registered))
        run = self._runs[run_id]
        await run.refresh()
        return run

    def injector(self, registered: Registered) -> InjectorClient:
        if declared := registered.live.injector:
            ca_file = declared.ca_file and str(Path(registered.live.folder or ".", declared.ca_file))
            return InjectorClient(declared.address, declared.token, ca_file)
        address, token = self.settings.injector_address, self.settings.injector_token
        if not address or not token:
            raise Refused(
                f"no injector is configured for target {registered.declared.name}. Add an `injector` section to the "
                "target file, or set DRILLYARD_INJECTOR_ADDRESS and DRILLYARD_INJECTOR_TOKEN on the worker"
            )
        return InjectorClient(address, token.get_secret_value())

    async def searchable(self) -> bool:
        """Whether Temporal knows Drillyard's search attributes: setting an unknown one would stall a workflow."""
        if not self._searchable:
            with suppress(RPCError):
                query = "DrillyardDrill = '-' and DrillyardTarget = '-' and DrillyardVerdict = '-'"
                await activity.client().count_workflows(query, rpc_timeout=timedelta(seconds=2))
                self._searchable = True
        return self._searchable

    def scrub(self, text: str) -> str:
        for run in self._runs.values():
            text = run.registered.scrub(text)
        return text

    async def forget(self, run_id: str) -> None:
        self.explorers.pop(run_id, None)
        if run := self._runs.pop(run_id, None):
            await run.aclose()

    async def _forget_ended(self, store: Store) -> None:
        """Another worker may have closed a run whose earlier steps ran here."""
        if known := {*self._runs, *self.explorers}:
            for run_id in known - {result.run_id for result in await store.results(running=True)}:
                await self.forget(run_id)

    async def aclose(self) -> None:
        for run_id in list(self._runs):
            await self.forget(run_id)
        if self._store:
            await self._store.close()
