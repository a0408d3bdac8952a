"""The table from a link fault's model to the class that applies it."""

from collections.abc import Callable
from typing import TypeVar

from drillyard.spec.faults import LinkFault
from drillyard.targets.injector.proxy.fault import AnyFault

_Class = TypeVar("_Class", bound=type[AnyFault])

LINK_FAULTS: dict[type[LinkFault], type[AnyFault]] = {}


def implements(model: type[LinkFault]) -> Callable[[_Class], _Class]:
    def register(implementation: _Class) -> _Class:
        LINK_FAULTS[model] = implementation
        return implementation

    return register
