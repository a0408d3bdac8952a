"""Keeps the target's own processes running. They outlive the injector, and the next one adopts them."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from drillyard.errors import Unavailable
from drillyard.spec.model import Model, added, digest_of
from drillyard.spec.processes import Ready
from drillyard.system import files, identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import launching, readiness
from drillyard.targets.injector.backends.process.launching import Child, Launch
from drillyard.targets.injector.state import State

log = logging.getLogger(__name__)

_STOP_GRACE = 5.0
_STEADY_SECONDS = 10.0
"""A process that has lived this long starts its backoff afresh."""
_SURVIVAL_SECONDS = 0.3
"""With no `ready` address, a process is ready once it has lived this long."""
_MOST_DEATHS = 5


class ReplicaSpec(Model):
    target: str
    name: str
    index: int
    launch: Launch
    ready: str | None
    ready_within: float
    check: Ready | None = added(None)
    """If set, it decides in place of `ready`."""

    @property
    def key(self) -> str:
        return f"{self.target}.{self.name}.{self.index}"

    def __str__(self) -> str:
        return f"{self.name}[{self.index}]"


class ProcessRecord(Model):
    identity: Identity
    mark: str
    launch_digest: str


def read_record(path: Path) -> ProcessRecord | None:
    try:
        return ProcessRecord.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


class Replica:
    def __init__(self, spec: ReplicaSpec, folder: State) -> None:
        self.spec = spec
        self.identity: Identity | None = None
        self.held = False
        """A fault holds it, so it is not restarted."""
        self.deaths = 0
        """How often in a row it has exited with no fault on it."""
        self._path = folder.processes / f"{spec.key}.json"
        self._log = folder.logs(spec.target) / f"{spec.name}.{spec.index}.log"
        self._digest = digest_of([spec.launch.argv, spec.launch.env, spec.launch.folder])
        self._record: ProcessRecord | None = None
        self._child: Child | None = None
        self._since = 0.0
        self._log_start: int | None = None
        self._last_death = ""
        self._restart_now = False
        self._stopping = False
        self._wake = asyncio.Event()
        self._task = asyncio.create_task(self._supervise())

    def release(self) -> None:
        """Ends a fault's hold. A process that is dead starts at once."""
        self.held, self._restart_now, self.deaths = False, True, 0
        self._wake.set()

    @property
    def keeps_dying(self) -> bool:
        return self._stopping or self.deaths >= _MOST_DEATHS

    async def is_ready(self) -> bool:
        running = self.identity
        if running is None:
            return False
        if self.spec.check:
            up = await readiness.passes(self.spec.check, self.spec.launch, self._log, self._log_start)
        elif self.spec.ready:
            up = await readiness.accepts(self.spec.ready)
        else:
            up = time.monotonic() - self._since > _SURVIVAL_SECONDS
        return up and await asyncio.to_thread(running.alive)

    async def why_not_ready(self) -> str:
        if self.deaths:
            reason = self._last_death
        else:
            reason = (
                f"did not {readiness.expectation(self.spec.ready, self.spec.check)} within {self.spec.ready_within:g}s"
            )
        tail = await asyncio.to_thread(launching.log_tail, self.spec.launch, self._log)
        return self.spec.launch.scrub(f"process {self.spec} {reason}") + tail

    async def abandon(self) -> None:
        """Stops watching, and leaves the process as it is."""
        self._stopping = True
        self._wake.set()
        await asyncio.wait([self._task])

    async def _supervise(self) -> None:
        self._record = await asyncio.to_thread(read_record, self._path)
        if self._record and self._record.launch_digest == self._digest and await self._alive():
            self.identity = self._record.identity
        while not self._stopping:
            self._wake.clear()
            pause = 0.2
            if self.identity and not await self._alive():
                self.identity = None
                if not (self.held or self._restart_now):
                    pause = self._died(launching.ending(self._child.popen.poll() if self._child else None))
                    await self._rest(pause)
                    continue
            if self.identity is None and not self.held:
                try:
                    await asyncio.to_thread(self._start)
                    pause = 0.05
                except OSError as error:
                    pause = self._died(f"could not be started: {error}")
            self._restart_now = self._restart_now and self._wake.is_set()
            await self._rest(pause)

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()

    def _died(self, how: str) -> float:
        steady = self._since and time.monotonic() - self._since > _STEADY_SECONDS
        self.deaths, self._last_death, self._since = 1 if steady else self.deaths + 1, how, 0.0
        log.warning("%s: process %s %s", self.spec.target, self.spec, how)
        return min(0.05 * 2.0 ** min(self.deaths, 10), 5.0)

    async def _alive(self) -> bool:
        if self._child:
            return self._child.popen.poll() is None
        return self._record is not None and await asyncio.to_thread(self._record.identity.alive)

    def _start(self) -> None:
        if self._record:
            # Children that the last one left behind would hold its port.
            identity.end(self._record.identity, self._record.mark)
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        self._child = launching.start_logged(self.spec.launch, self._log, self._write_record)
        self.identity, self._since = self._child.identity, time.monotonic()

    def _write_record(self, started: Identity, mark: str) -> None:
        record = ProcessRecord(identity=started, mark=mark, launch_digest=self._digest)
        try:
            files.write_even_if_full(self._path, record.model_dump_json())
        except OSError as error:
            # A first start can be refused. A restart may be an undo, which must go on.
            if self._record is None:
                raise
            log.error(
                (
                    "%s: process %s was restarted, but its pid could not be saved, so a later injector will not know "
                    "of it: %s"
                ),
                self.spec.target,
                self.spec,
                error,
            )
        self._record = record

    async def stop(self) -> None:
        await self.abandon()
        await asyncio.to_thread(_stop, self._path, self._record)
        if self._child:
            await self._child.exit()
        self.identity = None


def _stop(path: Path, record: ProcessRecord | None = None) -> None:
    if record := record or read_record(path):
        identity.end(record.identity, record.mark, _STOP_GRACE)
    path.unlink(missing_ok=True)


async def all_ready(replicas: list[Replica]) -> None:
    """Raises `Unavailable` for one that is late, or once all that are missing keep dying."""
    began, waiting = time.monotonic(), replicas
    while waiting:
        ready = await asyncio.gather(*(replica.is_ready() for replica in waiting))
        waiting = [replica for replica, is_ready in zip(waiting, ready, strict=True) if not is_ready]
        if any(ready):
            # They start together, so one may have been dying because it needs the one that has just come up.
            for replica in waiting:
                replica.deaths = min(replica.deaths, 1)
        late = [replica for replica in waiting if time.monotonic() - began > replica.spec.ready_within]
        if late or (waiting and all(replica.keeps_dying for replica in waiting)):
            raise Unavailable(await (late or waiting)[0].why_not_ready())
        if waiting:
            await asyncio.sleep(0.05 if len(waiting) < 5 else 0.2)


class Supervisor:
    """All replicas of all targets."""

    def __init__(self, folder: State) -> None:
        self._folder = folder
        self._replicas: dict[str, Replica] = {}

    def replica(self, spec: ReplicaSpec) -> Replica:
        """Adopts or starts it, unless it is watched already."""
        if spec.key not in self._replicas:
            self._replicas[spec.key] = Replica(spec, self._folder)
        return self._replicas[spec.key]

    async def recorded_targets(self) -> set[str]:
        paths = await asyncio.to_thread(lambda: list(self._folder.processes.glob("*.json")))
        return {path.name.partition(".")[0] for path in paths}

    async def stop(self, target: str) -> list[str]:
        """Stops a target's processes, watched or only on record. Returns those that would not stop."""
        watched = {key: replica for key, replica in self._replicas.items() if replica.spec.target == target}
        stops = {key: asyncio.ensure_future(replica.stop()) for key, replica in watched.items()}
        for path in await asyncio.to_thread(lambda: list(self._folder.processes.glob(f"{target}.*.json"))):
            if path.stem not in stops:
                stops[path.stem] = asyncio.ensure_future(asyncio.to_thread(_stop, path))
        problems = []
        for key, stop in stops.items():
            try:
                await asyncio.shield(stop)
            except OSError as error:
                problems.append(f"process {key} could not be stopped: {error}")
        for key in watched:
            self._replicas.pop(key, None)
        return problems

    async def abandon(self) -> None:
        await asyncio.gather(*(replica.abandon() for replica in self._replicas.values()))
