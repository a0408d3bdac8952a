"""One replica of a declared process, whether the injector started it or found it by a pidfile."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from drillyard.errors import Unavailable
from drillyard.spec.registry import Registered
from drillyard.spec.target import Ready
from drillyard.spec.variables import map_strings
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process.intercepted import under_launcher
from drillyard.targets.injector.backends.process.launching import Launch, folder_of
from drillyard.targets.injector.backends.process.pidfiles import PidfileProcess
from drillyard.targets.injector.backends.process.replicas import Replica, ReplicaSpec
from drillyard.targets.injector.state import State


@dataclass(eq=False)
class Slot:
    name: str
    index: int
    process: ReplicaSpec | PidfileProcess
    replica: Replica | None = None
    held: bool = False
    """A fault has taken it."""

    def __str__(self) -> str:
        return f"{self.name}[{self.index}]"

    def find(self) -> Identity:
        """Blocks. Raises `Unavailable` with the reason if it is not running."""
        if isinstance(self.process, PidfileProcess):
            return self.process.find()
        if (found := self.replica and self.replica.identity) and found.alive():
            return found
        raise Unavailable(f"process {self} is not running")

    def hold(self) -> None:
        self.held = True
        if self.replica:
            self.replica.held = True

    def release(self) -> None:
        self.held = False
        if self.replica and self.replica.held:
            self.replica.release()


def running_now(slots: Sequence[Slot]) -> dict[Slot, Identity]:
    """Blocks."""
    found = {}
    for slot in slots:
        try:
            found[slot] = slot.find()
        except Unavailable:
            continue
    return found


async def count_down(slots: Sequence[Slot]) -> int:
    up = await asyncio.to_thread(running_now, slots)
    return sum(slot.held or slot not in up for slot in slots)


def slots_of(target: Registered, folder: State) -> list[Slot]:
    return [
        Slot(name, index, _process(target, name, index, folder))
        for name, process in target.live.processes.items()
        for index in range(process.replicas)
    ]


def _process(target: Registered, name: str, index: int, folder: State) -> ReplicaSpec | PidfileProcess:
    def fill(text: str) -> str:
        return text.replace("{replica}", str(index))

    process = target.live.processes[name]
    ready, check, within = None, None, process.ready_within
    if isinstance(process.ready, Ready):
        check = Ready.model_validate(map_strings(process.ready.model_dump(), lambda _, text: fill(text)))
        url = urlsplit(check.http or "")
        ready = url.netloc.rpartition("@")[2] if url.port else None
    elif process.ready:
        ready = fill(process.ready)
    argv = [fill(part) for part in process.command or process.restart or ()]
    launch = Launch.of(target, argv)
    launch = launch.model_copy(update={"env": {key: fill(text) for key, text in (launch.env | process.env).items()}})
    if process.pidfile is None:
        return ReplicaSpec(
            target=target.declared.name,
            name=name,
            index=index,
            launch=under_launcher(launch, target, f"{name}[{index}]", folder),
            ready=ready,
            ready_within=within,
            check=check,
        )
    return PidfileProcess(
        pidfile=Path(folder_of(target), fill(process.pidfile)),
        restart=launch if argv else None,
        ready=ready,
        ready_within=within,
        check=check,
        log=folder.logs(target.declared.name) / f"{name}.{index}.log",
    )
