"""Renames, removes and sets fields of a JSON body. A body that this would not change is left byte for byte."""

import json
from typing import Any

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage


@implements(link.Rewrite)
class Rewrite(Fault[link.Rewrite]):
    def apply(self, passage: Passage, message: Message) -> None:
        if passage.body is None:
            return
        try:
            document = json.loads(passage.body, parse_float=_Number, parse_int=_Number)
            before = _dump(document)
            self._edit(document)
            after = _dump(document)
        except (ValueError, RecursionError):
            return
        if after != before:
            passage.body, passage.edited = after.encode(errors="backslashreplace"), True
            self.hit(message)

    def _edit(self, document: Any) -> None:
        for old, new in self.spec.rename.items():
            source, destination = old.split("."), new.split(".")
            if len(destination) == 1:
                destination = [*source[:-1], new]
            # The part that both paths share is walked once, so that each element of an array keeps its own value.
            shared = 0
            while shared < min(len(source), len(destination)) - 1 and source[shared] == destination[shared]:
                shared += 1
            for root in _objects(document, source[:shared]):
                for holder in _objects(root, source[shared:-1]):
                    if source[-1] in holder:
                        _set(root, destination[shared:], holder.pop(source[-1]))
        for path in self.spec.remove:
            *parents, name = path.split(".")
            for holder in _objects(document, parents):
                holder.pop(name, None)
        for path, value in self.spec.set.items():
            _set(document, path.split("."), json.loads(json.dumps(value)))


class _Number:
    """Keeps a number's digits: an amount must not be rounded on its way through."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


def _dump(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(name)}:{_dump(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return value.digits if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _objects(value: Any, path: list[str], *, create: bool = False) -> list[dict[str, Any]]:
    """The objects at a path. A number picks one element of an array; otherwise the path goes into all of them."""
    if isinstance(value, list):
        if path and path[0].isdecimal():
            value, path = value[int(path[0]) :][:1], path[1:]
        return [found for each in value for found in _objects(each, path, create=create)]
    if not isinstance(value, dict):
        return []
    if not path:
        return [value]
    return _objects(value.setdefault(path[0], {}) if create else value.get(path[0]), path[1:], create=create)


def _set(document: Any, path: list[str], value: Any) -> None:
    for holder in _objects(document, path[:-1], create=True):
        holder[path[-1]] = value
