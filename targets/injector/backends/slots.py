"""One replica of a declared process, on any back end. A set of pods is one slot, since its members change."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from drillyard.errors import Unavailable
from drillyard.spec.processes import Ready
from drillyard.spec.registry import Registered
from drillyard.spec.variables import map_strings
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.container.engine import Container
from drillyard.targets.injector.backends.container.replicas import ContainerProcess
from drillyard.targets.injector.backends.kubernetes.cluster import Cluster
from drillyard.targets.injector.backends.kubernetes.pods import PodSet
from drillyard.targets.injector.backends.process import sockets
from drillyard.targets.injector.backends.process.intercepted import under_launcher
from drillyard.targets.injector.backends.process.launching import Launch, folder_of
from drillyard.targets.injector.backends.process.pidfiles import PidfileProcess
from drillyard.targets.injector.backends.process.replicas import Replica, ReplicaSpec
from drillyard.targets.injector.proxy.message import Peer
from drillyard.targets.injector.state import State

AnyProcess = ReplicaSpec | PidfileProcess | ContainerProcess | PodSet


@dataclass(eq=False)
class Slot:
    name: str
    index: int
    process: AnyProcess
    replica: Replica | None = None
    held: bool = False
    """A fault has taken it."""

    def __str__(self) -> str:
        return f"{self.name}[{self.index}]"

    @property
    def own(self) -> ReplicaSpec | PidfileProcess:
        """For a fault that only works on this host's processes."""
        assert isinstance(self.process, ReplicaSpec | PidfileProcess), self
        return self.process

    def find(self) -> Identity:
        """Blocks. Raises `Unavailable` with the reason if it is not running on this host."""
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
    on_host = [slot for slot in slots if isinstance(slot.process, ReplicaSpec | PidfileProcess)]
    return sum(slot.held or (slot in on_host and slot not in up) for slot in slots)


def owner_of(slots: Sequence[Slot], peer: Peer) -> Slot | None:
    """Blocks. The replica that made a connection, if it is a process or a container."""
    if (running := running_now(slots)) and (found := sockets.owner(running, peer.host, peer.port, peer.local_port)):
        return found
    with suppress(Unavailable):
        return next((it for it in slots if isinstance(it.process, ContainerProcess) and it.process.made(peer)), None)
    return None


def slots_of(target: Registered, folder: State) -> list[Slot]:
    return [
        Slot(name, index, _process(target, name, index, folder))
        for name, process in target.live.processes.items()
        for index in range(1 if process.pods else process.replicas)
    ]


def _process(target: Registered, name: str, index: int, folder: State) -> AnyProcess:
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
    if process.container:
        container = Container.named(fill(process.container).replace("{number}", str(index + 1)), launch.environment())
        return ContainerProcess(container=container, ready=ready, check=check, ready_within=within, launch=launch)
    if pods := process.pods:
        cluster = Cluster.of(launch.environment(), launch.folder)
        return PodSet(cluster=cluster, namespace=pods.namespace, selector=pods.selector, ready_within=within)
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
