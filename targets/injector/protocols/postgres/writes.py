"""The values that a PostgreSQL write carries, by which a repeat of it is known."""

import struct
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

from drillyard.targets.injector.protocols.postgres.sql import Statement
from drillyard.targets.injector.proxy.digests import Fields, fields_of

_EPOCH = 946_684_800
"""A binary timestamp counts microseconds from the year 2000."""
_NEAR_NOW = 86_400


def values_of(frames: list[bytes], run: list[Statement]) -> Fields:
    values = [literal.strip("'").encode() for statement in run for literal in statement.literals]
    with suppress(struct.error, ValueError):  # A message that is too long to be read whole.
        for frame in frames:
            values.extend(_parameters(frame) if frame[:1] == b"B" else ())
    return [
        (f"{place}.{path}", text)
        for place, value in enumerate(values)
        for path, text in fields_of(b"" if _is_the_time(value) else value.removeprefix(b"\1") or value)
    ]


def readable_parameters(bind: bytes) -> list[bytes]:
    """The link does not know their types, so a value that is not text is taken for an integer or a UUID by its size."""
    with suppress(struct.error, ValueError):
        return list(map(_readable, _parameters(bind)))
    return [bind]


def _readable(value: bytes) -> bytes:
    if len(value) not in (2, 4, 8, 16) or _is_text(value):
        return value
    return str(uuid.UUID(bytes=value) if len(value) == 16 else int.from_bytes(value, signed=True)).encode()


def _is_text(value: bytes) -> bool:
    """A binary `jsonb` is text after one byte."""
    with suppress(UnicodeDecodeError):
        return (value[1:] if value[:2] in (b"\1{", b"\1[", b'\1"') else value).decode().isprintable()
    return False


def _parameters(bind: bytes) -> Iterator[bytes]:
    at = bind.index(b"\0", bind.index(b"\0", 5) + 1) + 1
    at += 2 + 2 * struct.unpack_from("!H", bind, at)[0]
    (count,), at = struct.unpack_from("!H", bind, at), at + 2
    for _ in range(count):
        size = max(struct.unpack_from("!i", bind, at)[0], 0)
        yield bind[at + 4 : at + 4 + size]
        at += 4 + size


def _is_the_time(value: bytes) -> bool:
    return len(value) == 8 and abs(int.from_bytes(value) / 1e6 + _EPOCH - time.time()) < _NEAR_NOW
