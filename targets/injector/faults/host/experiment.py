"""Runs one of the target's `experiments` of Chaos Mesh or Litmus."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from drillyard.errors import Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults.host import ExperimentFault
from drillyard.spec.registry import Registered
from drillyard.targets.injector.backends.kubernetes.cluster import Cluster
from drillyard.targets.injector.backends.kubernetes.experiments import (
    ChaosObject,
    Manifest,
    for_one_stage,
    read_manifest,
)
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import HostFault, Undo
from drillyard.targets.injector.proxy.message import Peer

_LOOK_EVERY = 0.25


class RemoveExperiment(Undo):
    kind: Literal["experiment"] = "experiment"
    made: ChaosObject
    within: float

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await self.made.remove(self.within)


async def planned(target: Registered, name: str, run_id: str, seconds: float) -> tuple[ChaosObject, Manifest]:
    launch = Launch.of(target, [])
    written = await asyncio.to_thread(read_manifest, Path(launch.folder, target.live.experiments[name].manifest))
    manifest = for_one_stage(written, target.declared.name, run_id, seconds)
    return ChaosObject.of(await Cluster.of(launch.environment(), launch.folder).pinned(), manifest), manifest


class Experiment(HostFault[ExperimentFault]):
    undo_model = RemoveExperiment
    client_fate = "unknown"
    _watching: asyncio.Task[None] | None = None

    async def wait_until_idle(self) -> None:
        await super().wait_until_idle()
        if self._watching:
            self._watching.cancel()

    async def _apply(self) -> bool:
        context = self._context
        try:
            made, manifest = await planned(context.target, self.spec.name, context.run_id, context.longest)
            if self._ended:
                return False
            undo = RemoveExperiment(made=made, within=context.target.live.experiments[self.spec.name].undone_within)
            await asyncio.to_thread(context.new_entry().write, f"{self.spec} ({made})", undo)
            await made.create(manifest)
        except Unavailable as error:
            context.on_miss(str(error))
            return False
        context.on_miss(f"the status of {made} showed no injection: check its selector, and that its controller runs")
        self._watching = asyncio.create_task(self._watch(made))
        return True

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        raise AssertionError("validation refuses `at`")

    async def _watch(self, made: ChaosObject) -> None:
        seen: set[str] = set()
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            try:
                fresh = set(await made.struck()) - seen
            except Unavailable as error:
                self._context.on_miss("" if seen else str(error))
                continue
            for each in sorted(fresh):
                self._context.on_miss("")
                self._hit(each, None)
            seen |= fresh
