"""The container that a fault is about to act on."""

import asyncio
from typing import Any

from drillyard.errors import Unavailable
from drillyard.targets.injector.backends.container.replicas import ContainerProcess, is_healthy
from drillyard.targets.injector.faults.host.replicas import Taken


def why_it_may_not_stop(about: dict[str, Any]) -> str | None:
    return "it was started with --rm, so its engine would delete it" if about["HostConfig"].get("AutoRemove") else None


async def running(taken: Taken, *, will_stop: bool) -> tuple[ContainerProcess, dict[str, Any]]:
    """With what its engine says of it."""
    process = taken.slot.process
    assert isinstance(process, ContainerProcess), taken.slot
    about = await asyncio.to_thread(process.container.inspect)
    if not about["State"]["Running"] or about["State"]["Paused"]:
        raise Unavailable(f"container {process.container.name} is {about['State']['Status']}")
    if will_stop and (why := why_it_may_not_stop(about)):
        raise Unavailable(f"container {process.container.name} was left alone: {why}")
    return process.model_copy(update={"was_healthy": is_healthy(about["State"])}), about
