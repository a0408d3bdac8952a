"""The pages that talk to Temporal: stopping runs, and schedules. None starts a drill."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from drillyard.client import schedules, stopping
from drillyard.client.session import open_session
from drillyard.errors import DrillyardError
from drillyard.evidence.store import Store
from drillyard.report import links
from drillyard.stack.local import StackDown
from drillyard.web.background import Background
from drillyard.web.rendering import CALM, LIVE, page

_EVERYTHING = "every run"


class Actions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stops: dict[str, asyncio.Task[object]] = {}
        self._schedules: Background[list[schedules.ScheduleStatus]] = Background(1)
        self._changes = 0

    def is_stopping(self, run_id: str) -> bool:
        return any(not task.done() for what, task in self._stops.items() if what in (f"run {run_id}", _EVERYTHING))

    def problems(self) -> list[str]:
        """A stop that failed is shown until it is tried again."""
        errors = {what: task.exception() for what, task in self._stops.items() if task.done() and not task.cancelled()}
        return [
            f"Could not confirm that {what} was stopped: {error if isinstance(error, DrillyardError) else repr(error)}"
            for what, error in errors.items()
            if error
        ]

    async def stop(self, request: web.Request) -> web.Response:
        run_id = await self._store.find(request.match_info["run"])
        self._begin(f"run {run_id}", stopping.stop(run_id))
        raise web.HTTPSeeOther(links.run(run_id))

    async def stop_all(self, _request: web.Request) -> web.Response:
        self._begin(_EVERYTHING, stopping.stop_all())
        raise web.HTTPSeeOther("/")

    def _begin(self, what: str, stop: Coroutine[Any, Any, object]) -> None:
        """It lasts until the faults are undone, which the page shows as it happens."""
        if earlier := self._stops.get(what):
            earlier.cancel()
        self._stops[what] = asyncio.create_task(stop)

    async def list_schedules(self, request: web.Request) -> web.Response:
        try:
            statuses = await self._schedules.get(self._changes, _list_schedules, again=True)
        except StackDown:
            self._changes += 1
            return page(request, "schedules.html", refresh=CALM, statuses=None, stack_down=True)
        refresh = LIVE if statuses is None else CALM
        return page(request, "schedules.html", refresh=refresh, statuses=statuses, stack_down=False)

    async def change_schedule(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        async with open_session(start=False) as session:
            if request.match_info["change"] == "pause":
                await schedules.pause(session, name, "in the dashboard")
            else:
                await schedules.resume(session, name)
        self._changes += 1
        raise web.HTTPSeeOther("/schedules")


async def _list_schedules() -> list[schedules.ScheduleStatus]:
    async with open_session(start=False) as session:
        return await schedules.list_schedules(session)
