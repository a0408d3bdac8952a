"""Follows a run to its end, showing its evidence as it comes, and stops it when asked."""

import asyncio
import time
from contextlib import suppress

from drillyard.client.session import Session
from drillyard.client.stop_requests import StopRequests
from drillyard.errors import Unavailable
from drillyard.records.evidence import Opened
from drillyard.records.result import Result
from drillyard.report.live.progress import Progress
from drillyard.report.live.views import PlainView, view

_REFRESH = 0.25
_WORKER_PATIENCE = 15.0
_LEFT = "left before the rollback was confirmed; `drillyard show` tells how the run stands"


class _Feed:
    """Tails the drill that is running: the run itself, or one member after another."""

    def __init__(self, session: Session, run_id: str, shown: PlainView) -> None:
        self._store, self._task_queue = session.store, session.settings.task_queue
        self._run_id, self._view = run_id, shown
        self._drill: str | None = None
        self._seen = 0
        self._progress: Progress | None = None
        self._worker_due: float | None = time.monotonic() + _WORKER_PATIENCE

    async def run(self) -> None:
        lost = False
        while True:
            try:
                await self.refresh()
                lost = False
            except Unavailable as error:
                if not lost:
                    self._view.tell(f"waiting: {error}")
                lost = True
            if self._worker_due and time.monotonic() > self._worker_due:
                self._worker_due = None
                self._view.tell(f"waiting for a worker on task queue {self._task_queue}")
            self._view.update(self._progress)
            await asyncio.sleep(_REFRESH)

    async def refresh(self) -> None:
        self._drill = self._drill or await self._running_drill()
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
                self._view.tell(f"{member.drill}: {member.verdict}" + (f": {member.reason}" if member.reason else ""))
                self._drill, self._seen, self._progress = None, 0, None

    async def _running_drill(self) -> str | None:
        run = await self._store.result(self._run_id)
        while run and run.kind != "drill":
            run = next(iter(await self._store.results(parent=run.run_id, running=True, limit=1)), None)
        return run.run_id if run else None


async def _stop_when_asked(session: Session, run_id: str, asked: StopRequests, shown: PlainView) -> None:
    """Returns only if the person will not wait."""
    await asked.stop.wait()
    shown.tell("stopping, and waiting for the rollback")
    while not asked.leave.is_set():
        with suppress(Unavailable):
            await session.runs.stop(run_id)
            break
        await asyncio.sleep(_REFRESH)
    await asked.leave.wait()


async def follow(session: Session, run_id: str, asked: StopRequests) -> Result:
    asked.hold()
    known = None
    with suppress(Unavailable):
        known = await session.store.result(run_id)
    if known and known.status != "running":
        return known
    with view() as shown:
        feed = _Feed(session, run_id, shown)
        ending = asyncio.create_task(session.runs.wait(run_id))
        feeding = asyncio.create_task(feed.run())
        tasks = [ending, feeding, asyncio.create_task(_stop_when_asked(session, run_id, asked, shown))]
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
        done.pop().result()
    leaving = {"status": "stopped", "verdict": "inconclusive", "reason": _LEFT, "leftovers": ["any fault of this run"]}
    return (known or Result(run_id=run_id, drill="", status="running")).model_copy(update=leaving)
