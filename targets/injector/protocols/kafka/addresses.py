"""Puts the link's addresses in place of those that brokers advertise."""

import dataclasses
from collections.abc import Callable
from typing import Any

from drillyard.targets.injector.proxy.cluster import Address

_LISTS = ("brokers", "coordinators", "node_endpoints")


def readdressed(entity: Any, instead: Callable[[Address], Address]) -> Any:
    changes: dict[str, Any] = {
        name: tuple(readdressed(each, instead) for each in getattr(entity, name))
        for name in _LISTS
        if hasattr(entity, name)
    }
    # A coordinator that was not found has no address.
    if getattr(entity, "host", "") and entity.port > 0:
        changes |= dict(zip(("host", "port"), instead((entity.host, entity.port)), strict=True))
    return dataclasses.replace(entity, **changes)
