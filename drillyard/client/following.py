"""Follows a run to its end, showing its evidence as it comes, and stops it when asked."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from drillyard.client.queries import drill_under_way
from drillyard.client.session import Session
from drillyard.client.stop_requests import StopRequests
from drillyard.errors import Unavailable
from drillyard.records.evidence import Opened
from drillyard.records.result import Result
from drillyard.report.live.progress import Progress

_REFRESH = 0.25
_WORKER_EXPECTED_WITHIN = 15.0
_SERVERS_SILENT_FOR = 15.0
"""After a request to stop. By then the lease has ended any fault, but nothing can confirm it."""
_ROLLBACK_NOT_AWAITED = (
    "the command was interrupted before it could confirm that the faults were undone; "
    "`drillyard show` gives the run's current state"
)


class View(Protocol):
    """Where a run's progress is shown."""

    def tell(self, line: str) -> None:
        """Called once for each event."""

    def update(self, progress: Progress | None) -> None:
        """Called several times a second. `progress` is None until a drill has begun."""


OpenView = Callable[[], AbstractContextManager[View]]


class _Feed:
    """Tails the drill that is running: the run itself, or one member after another."""

    def __init__(self, session: Session, run_id: str, view: View) -> None:
        self._store, self._task_queue = session.store, session.settings.task_queue
        self._run_id, self._view = run_id, view
        self._drill: str | None = None
        self._seen = 0
        self._progress: Progress | None = None
        self._worker_due: float | None = time.monotonic() + _WORKER_EXPECTED_WITHIN

    async def run(self) -> None:
        lost = False
        while True:
            try:
                await self.refresh()
                lost = False
            except Unavailable as error:
                if not lost:
                    self._view.tell(f"waiting for the evidence database to answer again: {error}")
                lost = True
            if self._worker_due and time.monotonic() > self._worker_due:
                self._worker_due = None
                self._view.tell(f"no worker has started this run yet; waiting on task queue {self._task_queue}")
            self._view.update(None if lost else self._progress)
            await asyncio.sleep(_REFRESH)

    async def refresh(self) -> None:
        self._drill = self._drill or await drill_under_way(self._store, await self._store.result(self._run_id))
        if self._drill is None:
            return
        async for entry in self._store.entries(self._drill, self._seen):
            record, self._seen, self._worker_due = entry.record(), entry.seq, None
            if isinstance(record, Opened):
                self._progress = Progress(record)
            if self._progress and (line := self._progress.add(record)):
                self._view.tell(line)
        if self._progress:
            self._progress.measure()
        if self._drill != self._run_id:
            member = await self._store.result(self._drill)
            if member and member.verdict:
                if self._progress and (line := self._progress.ending(member)):
                    self._view.tell(line)
                self._drill, self._seen, self._progress = None, 0, None


async def _stop_when_requested(session: Session, run_id: str, stop: StopRequests, view: View) -> str:
    """Returns only if the rollback cannot be waited for, and says why."""
    await stop.requested.wait()
    view.tell("stopping the run, and waiting until its faults are undone")
    told, answered = False, time.monotonic()
    while not stop.skip_rollback_wait.is_set():
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_SERVERS_SILENT_FOR):
                if not told:
                    await session.runs.stop(run_id)
                    told = True
                await session.store.result(run_id)
            answered = time.monotonic()
        if time.monotonic() - answered >= _SERVERS_SILENT_FOR:
            return "the run was asked to stop, but Drillyard's servers do not answer"
        await asyncio.sleep(_REFRESH)
    return _ROLLBACK_NOT_AWAITED


async def _until_home_is_deleted(session: Session) -> str:
    while not session.stack or session.stack.home.exists():
        await asyncio.sleep(_REFRESH)
    return f"{session.stack.home.root} was deleted during the run, and the run's evidence with it"


async def follow(session: Session, run_id: str, stop: StopRequests, open_view: OpenView) -> Result:
    stop.defer_cancellation()
    known = None
    with suppress(Unavailable):
        known = await session.store.result(run_id)
    if known and known.status != "running":
        return known
    with open_view() as view:
        feed = _Feed(session, run_id, view)
        ending = asyncio.create_task(session.runs.wait(run_id))
        feeding = asyncio.create_task(feed.run())
        stopping = asyncio.create_task(_stop_when_requested(session, run_id, stop, view))
        tasks = [ending, feeding, stopping, asyncio.create_task(_until_home_is_deleted(session))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if ending in done:
            with suppress(Unavailable):
                await feed.refresh()
            return ending.result()
        reason = done.pop().result()
    unconfirmed = {
        "status": "stopped",
        "verdict": "inconclusive",
        "reason": reason,
        "leftovers": ["any fault of this run"],
    }
    return (known or Result(run_id=run_id, drill="", status="running")).model_copy(update=unconfirmed)
