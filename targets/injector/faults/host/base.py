"""What all host faults share. Each writes its undo to the journal, then acts, then verifies that it hit."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from drillyard.errors import Refused
from drillyard.records.evidence import Hit
from drillyard.spec.faults.base import BaseFault
from drillyard.spec.model import Model
from drillyard.spec.registry import Registered
from drillyard.targets.injector.backends.process.command_jobs import CommandJobs
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.backends.slots import Slot
from drillyard.targets.injector.proxy.message import Peer
from drillyard.targets.injector.proxy.trigger import ClientFate

Spec = TypeVar("Spec", bound=BaseFault)


class Undo(Model):
    """How to end a fault, as the journal stores it. It needs no target file, so `sweep` can run it after any crash."""

    kind: str

    one_at_a_time: ClassVar[bool] = False
    """Such undos may depend on each other, so they run in the reverse of the order in which their faults began."""

    @abstractmethod
    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        """Raises `Unavailable` or `OSError` unless the fault is gone. It must be safe to run twice.

        `amend` blocks, and changes fields of the stored undo, to note a process that this run has started.
        """

    @property
    def restarts_own_process(self) -> bool:
        """Whether it restarts a process that the injector started, which is pointless once the target is closed."""
        return False

    def scrub(self, text: str) -> str:
        """Masks the secrets that an error of this undo may quote."""
        return text


class JournalEntry(Protocol):
    def write(self, what: str, undo: Undo) -> None:
        """Blocks. Raises `Refused` if the undo is not on disk, and then the fault must not be applied."""

    async def undo_now(self) -> bool:
        """Whether the fault is gone."""


@dataclass(frozen=True)
class HostContext:
    """What one fault knows of its attempt."""

    target: Registered
    slots: Sequence[Slot]
    run_id: str
    seed: int
    new_entry: Callable[[], JournalEntry]
    """The attempt runs the undo of each such entry when it ends."""
    on_hit: Callable[[Hit], None]
    on_miss: Callable[[str], None]
    """Takes the reason why the fault did not hit, or an empty text once it has hit after all."""
    command_jobs: CommandJobs | None = None
    longest: float = 0.0
    """The most seconds that the attempt can last."""


class HostFault(ABC, Generic[Spec]):
    undo_model: ClassVar[type[Undo]]
    client_fate: ClassVar[ClientFate]
    undone_at_once: ClassVar[bool] = False
    """Its undo takes only a moment, so a request to lift the faults waits for it."""

    def __init__(self, spec: Spec, context: HostContext) -> None:
        self.spec = spec
        self._context = context
        self._ended = False
        self._work: set[asyncio.Task[bool]] = set()

    async def apply(self) -> None:
        """Raises `Refused` if its undo cannot be recorded."""
        await self._track(self._apply())

    async def fire(self, peer: Peer, write: Hit) -> bool:
        """For an `at` trigger. The link holds the write until this returns whether the fault hit."""
        try:
            return await self._track(self._fire(peer, write))
        except Refused as error:
            self._context.on_miss(str(error))
            return False

    def end(self) -> None:
        """From now on nothing new is applied."""
        self._ended = True

    async def wait_until_idle(self) -> None:
        """Returns once nothing is being applied, so that the undo comes last."""
        if self._work:
            await asyncio.wait(self._work)

    def after_undo(self) -> None:
        """Releases what the fault holds in this injector's memory."""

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

    def _hit(self, on: str, write: Hit | None) -> None:
        self._context.on_hit(Hit(at=time.time(), on=f"{on} at {write.on}" if write else on, job=write and write.job))

    @abstractmethod
    async def _apply(self) -> bool: ...

    @abstractmethod
    async def _fire(self, peer: Peer, write: Hit) -> bool: ...


AnyHostFault = HostFault[Any]
