"""`${NAME}` and `${NAME:-default}` in a target's strings. `$${NAME}` gives the text `${NAME}`."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from drillyard.spec.model import Location

PYTHON = "DRILLYARD_PYTHON"
_VARIABLE = re.compile(
    r"\$(?P<escaped>\$)(?=\{)|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:\$\{[^{}]*\}|[^}]){0,2000}))?\}"
)


def map_strings(value: Any, change: Callable[[Location, str], str], at: Location = ()) -> Any:
    if isinstance(value, str):
        return change(at, value)
    if isinstance(value, dict):
        return {key: map_strings(item, change, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change, (*at, index)) for index, item in enumerate(value)]
    return value


def strings(value: object) -> Iterator[str]:
    """Every text in a JSON value, and every number as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    else:
        yield str(value)


def mentioned(value: object) -> Iterator[tuple[str, bool]]:
    """Each variable, and whether it must be set."""
    if isinstance(value, str):
        for found in _VARIABLE.finditer(value):
            if found["name"] and found["name"] != PYTHON:
                yield found["name"], found["default"] is None
                yield from mentioned(found["default"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mentioned(item)


class _Target(Protocol):
    """What `needed` uses of a target, whose own module imports this one."""

    @property
    def literals(self) -> Mapping[str, str]: ...

    def model_dump(self, *, mode: str, exclude: set[str] | None) -> dict[str, Any]: ...


def needed(target: _Target, *, for_injector: bool = False) -> set[str]:
    """The variables that must be set. An injector does not need those of the `injector` section."""
    content = target.model_dump(mode="json", exclude={"injector"} if for_injector else None)
    return {name for name, required in mentioned(content) if required} - target.literals.keys()


def expand(text: str, values: Mapping[str, str]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found["escaped"]:
            return "$"
        if found["name"] == PYTHON:
            return sys.executable
        return values.get(found["name"]) or expand(found["default"] or "", values)

    return _VARIABLE.sub(fill, text)


def is_secret(name: str) -> bool:
    return name.endswith("_PASSWORD") or not name.startswith(("DRILLYARD_PORT_", "DRILLYARD_STACK_"))
