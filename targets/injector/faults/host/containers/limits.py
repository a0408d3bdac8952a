"""Lowers containers' limits on processor time and on memory."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from drillyard.spec.faults import host
from drillyard.targets.injector.backends.container.engine import NoSuchContainer
from drillyard.targets.injector.backends.container.replicas import ContainerProcess
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.containers.running import running
from drillyard.targets.injector.faults.host.memory import under_the_limit
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken

_LOOK_EVERY = 0.25
_PERIOD, _LEAST_QUOTA = 100_000, 1000
_AT_ITS_LIMIT = 0.8
_STATS = "stats?stream=false&one-shot=true"


class RestoreLimits(Undo):
    kind: Literal["container_limits"] = "container_limits"
    process: ContainerProcess
    settings: dict[str, int]

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        with suppress(NoSuchContainer):
            await asyncio.to_thread(self.process.container.set_limits, self.settings)
            await self.process.start_again()

    def scrub(self, text: str) -> str:
        return self.process.launch.scrub(text)


async def _lower(taken: Taken, process: ContainerProcess, own: dict[str, int], low: dict[str, int]) -> None:
    what = f"a lower limit of container {process.container.name}"
    await asyncio.to_thread(taken.entry.write, what, RestoreLimits(process=process, settings=own))
    await asyncio.to_thread(process.container.set_limits, low)


async def _processor(process: ContainerProcess) -> tuple[int, float, float]:
    """The periods in which it was held back, the seconds that it has used, and when that was read."""
    stats = (await asyncio.to_thread(process.container.get, _STATS))["cpu_stats"]
    throttled = (stats.get("throttling_data") or {}).get("throttled_periods") or 0
    return throttled, stats["cpu_usage"]["total_usage"] / 1e9, time.monotonic()


class Cpu(ReplicaFault[host.Cpu]):
    undo_model = RestoreLimits
    client_fate = "unknown"

    async def _act(self, taken: Taken) -> None:
        process, about = await running(taken, will_stop=False)
        config, share = about["HostConfig"], self.spec.share
        # An engine takes either form of the limit, but not both, and reads 0 as no change.
        if config.get("NanoCpus"):
            own, low = {"NanoCpus": config["NanoCpus"]}, {"NanoCpus": min(config["NanoCpus"], int(share * 1e9))}
        else:
            period, quota = config.get("CpuPeriod") or _PERIOD, config.get("CpuQuota") or -1
            wanted = max(int(share * period), _LEAST_QUOTA)
            own, low = {"CpuQuota": quota}, {"CpuQuota": wanted if quota < 0 else min(quota, wanted)}
        await _lower(taken, process, own, low)
        self._not_yet(f"the engine never held {taken.slot} back: lower `share`")
        self._watch(taken, self._await_throttling(taken, process))

    async def _await_throttling(self, taken: Taken, process: ContainerProcess) -> None:
        """Podman does not count the periods, so there the proof is that the container ran at its limit."""
        periods, used, began = await _processor(process)
        while await taken.lasts(_LOOK_EVERY):
            periods_now, used_now, now = await _processor(process)
            share = (used_now - used) / (now - began)
            if periods_now > periods or _AT_ITS_LIMIT < share / self.spec.share < 1 / _AT_ITS_LIMIT:
                return self._struck(taken, f"container {process.container.name}, held to {share:.0%} of a processor")
        return None


class Memory(ReplicaFault[host.Memory]):
    undo_model = RestoreLimits
    client_fate = "unknown"

    async def _act(self, taken: Taken) -> None:
        process, about = await running(taken, will_stop=True)
        config = about["HostConfig"]
        # A limit cannot be taken off a container, so all of the machine's memory stands for none.
        memory = config.get("Memory") or (await asyncio.to_thread(process.container.engine))["MemTotal"]
        low = min(memory, self.spec.limit)
        own = {"Memory": memory, "MemorySwap": config.get("MemorySwap") or -1}
        await _lower(taken, process, own, {"Memory": low, "MemorySwap": low})
        self._not_yet(under_the_limit(taken.slot, 0, self.spec.limit))
        self._watch(taken, self._await_kill(taken, process, about["State"]))

    async def _await_kill(self, taken: Taken, process: ContainerProcess, before: dict[str, Any]) -> None:
        peak = 0
        while await taken.lasts(_LOOK_EVERY):
            state = await process.state()
            # A restart policy may have started it again already, which clears the flag.
            is_killed = state["OOMKilled"] > before["OOMKilled"] or (not state["Running"] and state["ExitCode"] == 137)
            if is_killed or state["StartedAt"] != before["StartedAt"]:
                return self._struck(taken, f"container {process.container.name}, killed at its limit")
            stats = await asyncio.to_thread(process.container.get, _STATS)
            peak = max(peak, (stats.get("memory_stats") or {}).get("usage") or 0)
            self._not_yet(under_the_limit(taken.slot, peak, self.spec.limit))
        return None
