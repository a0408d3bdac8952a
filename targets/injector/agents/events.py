"""Streams of events: server-sent events, and JSON with one value a line."""

import re
from itertools import pairwise
from typing import Any

import orjson

LONGEST_EVENT = 16 << 20
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\r?\n|\r\r")
_LINE_END = re.compile(rb"\n")


class Events:
    """Splits a stream into its events, each with the bytes that end it. A longer one than the limit comes in parts."""

    def __init__(self, *, lines: bool) -> None:
        self._lines, self._end = lines, _LINE_END if lines else _BLANK_LINE
        self._waiting = bytearray()

    def add(self, data: bytes) -> list[bytes]:
        searched, waiting = max(len(self._waiting) - 3, 0), self._waiting
        waiting += data
        ends = [0, *(found.end() for found in self._end.finditer(waiting, searched))]
        if len(waiting) - ends[-1] > LONGEST_EVENT:
            ends.append(len(waiting))
        events = [bytes(waiting[start:end]) for start, end in pairwise(ends)]
        del waiting[: ends[-1]]
        return events

    @property
    def unfinished(self) -> bytes:
        return bytes(self._waiting)

    def skip(self, data: bytes) -> bool:
        """Passes over the events that end in `data`. False, and nothing is done, if it finds no such end."""
        _, end, unfinished = data.rpartition(b"\n" if self._lines else b"\n\n")
        if end:
            self._waiting = bytearray(unfinished)
        return bool(end)

    def rest(self) -> list[bytes]:
        """At the end of the stream."""
        last, self._waiting = bytes(self._waiting), bytearray()
        return [last] if last else []

    def data_of(self, event: bytes) -> bytes:
        if self._lines:
            return event.strip()
        return b"\n".join(line[5:].removeprefix(b" ") for line in event.splitlines() if line.startswith(b"data:"))

    def with_data(self, event: bytes, data: bytes) -> bytes:
        """`data` must be one line."""
        if self._lines:
            return data + b"\n"
        kept = [line for line in event.splitlines() if line and not line.startswith(b"data:")]
        return b"\n".join([*kept, b"data: " + data, b"\n"])


def parsed(data: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return orjson.loads(data)
    except ValueError:
        return None


def server_sent(data: Any, name: str = "") -> bytes:
    return f"event: {name}\n".encode() * bool(name) + b"data: " + orjson.dumps(data) + b"\n\n"
