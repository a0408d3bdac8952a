"""Deletes or evicts pods. Their controller replaces them, so the undo only waits until it has."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from typing import Literal

from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import Hit
from drillyard.spec.faults import host
from drillyard.targets.injector.backends.kubernetes.pods import Pod, PodSet
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import HostContext, HostFault, JournalEntry, Undo
from drillyard.targets.injector.faults.host.rolling import unfinished
from drillyard.targets.injector.proxy.message import Peer


class AwaitPods(Undo):
    kind: Literal["await_pods"] = "await_pods"
    pods: PodSet
    wanted: int
    """How many were ready before."""
    removed: str
    grace: float

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        within = self.grace + self.pods.ready_within
        deadline = time.monotonic() + within
        while True:
            pods = await self.pods.pods()
            ready, lingers = (
                sum(pod.is_ready for pod in pods),
                any(it.uid == self.removed and it.is_ending for it in pods),
            )
            if ready >= self.wanted and not lingers:
                return
            if time.monotonic() > deadline:
                state = "the old pod has not ended" if lingers else f"only {ready} of {self.wanted} pods are ready"
                raise Unavailable(f"after {within:g}s, {state} ({self.pods})")
            await asyncio.sleep(0.2)


class RemovePods(HostFault[host.Kill | host.Terminate | host.Restart]):
    undo_model = AwaitPods
    client_fate = "unknown"

    def __init__(self, spec: host.Kill | host.Terminate | host.Restart, context: HostContext) -> None:
        super().__init__(spec, context)
        [self._set] = [it.process for it in context.slots if it.name == spec.process and isinstance(it.process, PodSet)]
        self._at_once = spec.blast_radius.replicas_down
        self._removed: list[JournalEntry] = []
        self._firing = asyncio.Lock()

    async def _apply(self) -> bool:
        return await self._begin(None, None)

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        async with self._firing:
            return len(self._removed) < self._at_once and await self._begin(peer, write)

    async def _begin(self, peer: Peer | None, write: Hit | None) -> bool:
        before = len(self._removed)
        try:
            if not self._set.cluster.server:
                self._set = self._set.model_copy(update={"cluster": await self._set.cluster.pinned()})
            found = await self._set.pods()
            ready = [pod for pod in found if pod.is_ready]
            random.Random(self._context.seed).shuffle(ready)
            chosen = [pod for pod in ready if peer is None or peer.host in pod.addresses][: self._at_once - before]
            self._check_limit(len(found) - len(ready) + len(chosen))
            for pod in chosen:
                await self._remove(pod, len(ready), write)
            if peer is None and len(chosen) < self._at_once:
                raise Unavailable(f"{len(ready)} ready pods match {self._set}, and it needs {self._at_once}")
            if chosen and isinstance(self.spec, host.Restart):
                rest = [pod for pod in ready if pod not in chosen][: self.spec.count - 1]
                self._context.on_miss(unfinished(1, 1 + len(rest)))
                self._work.add(asyncio.create_task(self._roll(rest, len(ready))))
        except Unavailable as error:
            self._context.on_miss(str(error))
        return len(self._removed) > before

    def _check_limit(self, down: int) -> None:
        if (cap := self._context.target.live.limits.replicas_down) is not None and down > cap:
            raise Refused(f"{down} pods of {self._set} would be down, but the target's limits.replicas_down is {cap}")

    async def _roll(self, rest: list[Pod], wanted: int) -> bool:
        for done, pod in enumerate(rest, 1):
            try:
                if not await self._removed[-1].undo_now():
                    raise Unavailable("the last pod was not replaced in time")
                if self._ended:
                    break
                await self._remove(pod, wanted, None)
            except (Unavailable, Refused) as error:
                self._context.on_miss(unfinished(done, 1 + len(rest), str(error)))
                break
            self._context.on_miss(unfinished(done + 1, 1 + len(rest)))
        return True

    async def _remove(self, pod: Pod, wanted: int, write: Hit | None) -> None:
        if self._ended:
            raise Unavailable("the stage ended before the fault could be applied")
        if not pod.has_a_controller:
            raise Unavailable(f"pod {pod.name} was left alone, because it has no controller that would replace it")
        entry, grace = self._context.new_entry(), 0.0 if isinstance(self.spec, host.Kill) else self.spec.grace
        undo = AwaitPods(pods=self._set, wanted=wanted, removed=pod.uid, grace=grace)
        await asyncio.to_thread(entry.write, f"{self.spec.kind} of pod {pod.name}", undo)
        await (self._set.delete(pod) if isinstance(self.spec, host.Kill) else self._set.evict(pod, math.ceil(grace)))
        self._removed.append(entry)
        if any(each.uid == pod.uid and not each.is_ending for each in await self._set.pods()):
            raise Unavailable(f"Kubernetes does not show pod {pod.name} as deleted")
        self._hit(f"pod {pod.name}", write)
