"""What is wrong in a file, each problem with its place."""

from collections.abc import Collection, Iterator

from drillyard.spec.messages import nearest
from drillyard.spec.model import Location

Problems = Iterator[tuple[Location, str]]


def under(at: Location, found: Problems) -> Problems:
    return (((*at, *inner), message) for inner, message in found)


def unknown_name(at: Location, what: str, name: str, known: Collection[str]) -> Problems:
    if name not in known:
        yield at, f"the target has no {what} {name!r}{nearest(name, known)}"
