"""Who holds each target, and who waits for it. First come, first served; a claim that is not renewed lapses."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from pydantic import ValidationError

from drillyard.errors import DrillyardError
from drillyard.records import wire
from drillyard.spec.model import Model
from drillyard.spec.registry import Registered, Registry
from drillyard.system import files
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)


class _Saved(Model):
    seats: list[tuple[wire.Ticket, str]]


@dataclass(eq=False)
class QueueEntry:
    ticket: wire.Ticket
    target: Registered
    renewed: float = field(default_factory=time.monotonic)

    @property
    def run_id(self) -> str:
        return self.ticket.run_id

    @property
    def name(self) -> str:
        return self.target.declared.name


class Claims:
    def __init__(self, folder: State) -> None:
        self._path = folder.claims
        self._entries: dict[str, QueueEntry] = {}
        """By run, in the order of arrival. The first for a target holds it."""
        self._saving = asyncio.Lock()

    async def load(self, registry: Registry) -> None:
        """Every claim starts afresh: its holder could not renew it while no injector was there."""
        self._entries = {entry.run_id: entry for entry in await asyncio.to_thread(self._read, registry)}

    def _read(self, registry: Registry) -> list[QueueEntry]:
        try:
            saved = _Saved.model_validate_json(self._path.read_bytes())
            return [QueueEntry(ticket, registry.get(reference, ticket.run_id)) for ticket, reference in saved.seats]
        except FileNotFoundError:
            return []
        except (ValidationError, DrillyardError) as error:
            log.error("the saved queue of runs cannot be read, so each run must ask for its target again: %s", error)
            return []

    async def save(self) -> None:
        async with self._saving:
            saved = _Saved(seats=[(entry.ticket, entry.target.declared.reference) for entry in self._entries.values()])
            try:
                await asyncio.to_thread(files.write_even_if_full, self._path, saved.model_dump_json())
            except OSError as error:
                log.error(
                    (
                        "the queue of runs waiting for targets cannot be saved, so a restart of the injector would "
                        "lose its order: %s"
                    ),
                    error,
                )

    def renew(self, run_id: str) -> QueueEntry | None:
        if entry := self._entries.get(run_id):
            entry.renewed = time.monotonic()
        return entry

    def join(self, ticket: wire.Ticket, target: Registered) -> QueueEntry:
        return self._entries.setdefault(ticket.run_id, QueueEntry(ticket, target))

    def leave(self, run_id: str) -> QueueEntry | None:
        return self._entries.pop(run_id, None)

    def clear(self) -> None:
        self._entries.clear()

    def queue(self, target: str) -> list[QueueEntry]:
        """The holder first."""
        return [entry for entry in self._entries.values() if entry.name == target]

    def holds(self, entry: QueueEntry) -> bool:
        return self.queue(entry.name)[:1] == [entry]

    @property
    def claimed(self) -> set[str]:
        return {entry.name for entry in self._entries.values()}

    def lapsed(self) -> list[QueueEntry]:
        return [entry for entry in self._entries.values() if time.monotonic() - entry.renewed > wire.CLAIM_SECONDS]

    def status(self) -> list[wire.ClaimStatus]:
        queues = {name: [entry.run_id for entry in self.queue(name)] for name in sorted(self.claimed)}
        return [wire.ClaimStatus(target=name, holder=runs[0], queue=runs[1:]) for name, runs in queues.items()]
