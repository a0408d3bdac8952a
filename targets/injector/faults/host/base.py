"""Faults that act on the host, and so need the journal: kill, pause and command."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from drillyard.errors import Refused
from drillyard.records.evidence import Hit
from drillyard.records.wire import Fence
from drillyard.targets.injector.control.journal import (
    Debt,
    Entry,
    Journal,
    Undo,
)
from drillyard.targets.injector.control.sites import Site
from drillyard.targets.injector.proxy.message import Peer


@dataclass(frozen=True)
class Context:
    """What one fault knows of its attempt."""

    site: Site
    journal: Journal
    fence: Fence
    seed: int
    on_hit: Callable[[Hit], None]
    on_miss: Callable[[str], None]
    """Told why the fault did not hit, or with nothing that it has hit after all."""


class HostFault(ABC):
    def __init__(self, context: Context) -> None:
        self.debts: list[Debt] = []
        self._context = context
        self._ended = False
        self._work: set[asyncio.Task[bool]] = set()

    async def apply(self) -> None:
        """Raises `Refused` if its undo cannot be recorded."""
        await self._track(self._apply())

    async def fire(self, peer: Peer, write: Hit) -> bool:
        """For an `at` trigger. The link holds the write until this returns."""
        try:
            return await self._track(self._fire(peer, write))
        except Refused as error:
            self._context.on_miss(str(error))
            return False

    def end(self) -> None:
        """From now on nothing new is applied."""
        self._ended = True

    async def quiet(self) -> None:
        """Returns once nothing is being applied, so that the undo comes last."""
        if self._work:
            await asyncio.wait(self._work)

    async def _track(self, work: Coroutine[Any, Any, bool]) -> bool:
        if self._ended:
            work.close()
            return False
        # A task of its own: killing a process closes the very connection whose write is waiting here.
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        await asyncio.wait([task])
        return not task.cancelled() and task.result()

    def _new_debt(self) -> Debt:
        self.debts.append(self._context.journal.new(self._context.site.name))
        return self.debts[-1]

    def _entry(self, what: str, undo: Undo) -> Entry:
        return Entry(fence=self._context.fence, what=what, order=time.time_ns(), undo=undo)

    def _hit(self, on: str, write: Hit | None) -> None:
        self._context.on_hit(Hit(at=time.time(), on=f"{on} at {write.on}" if write else on, job=write and write.job))

    @abstractmethod
    async def _apply(self) -> bool: ...

    @abstractmethod
    async def _fire(self, peer: Peer, write: Hit) -> bool: ...
