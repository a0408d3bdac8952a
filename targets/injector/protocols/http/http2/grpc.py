"""What a gRPC call is, read with no schema: its fields have numbers, and no names."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import quote

from drillyard.targets.injector.protocols.http.http2.end import Headers
from drillyard.targets.injector.proxy.digests import Fields, fields_of
from drillyard.targets.injector.proxy.message import MAX_BODY

STATUSES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
"""In the order of their numbers."""
_READS = re.compile(
    r"grpc\.(health|reflection)\..*|opentelemetry\..*"
    r"|.*/(Batch)?(Get|List|Describe|Query|Search|Watch|Poll|Read|Count|Lookup|Find|Fetch)(?![a-z]|(Or|And)[A-Z]).*"
).fullmatch
_TEMPORAL = "temporal.api."
_LONGEST_NAME, _MOST_DEPTH, _MOST_FIELDS = 48, 12, 5000
_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\0-\x7f]").match
_NUMBER, _LENGTH_DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def only_reads(method: str) -> bool:
    return _READS(method) is not None


def is_temporal(method: str) -> bool:
    return method.startswith(_TEMPORAL)


def polls_for_a_task(method: str) -> bool:
    return is_temporal(method) and "/Poll" in method and method.endswith("TaskQueue")


def pattern(method: str) -> str:
    """A long name is shown without its package."""
    return method if len(method) <= _LONGEST_NAME or "." not in method else f"*.{method.rpartition('.')[2]}"


def has_a_message(body: bytes | bytearray) -> bool:
    return len(body) >= 5 and len(body) >= 5 + int.from_bytes(body[1:5])


def fields_of_first_message(body: bytes) -> Fields:
    data = body[5 : 5 + int.from_bytes(body[1:5])]
    if body.startswith(b"\1"):
        with suppress(zlib.error):
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MAX_BODY)
    cut_short = len(data) >= MAX_BODY or not has_a_message(body)
    return list(islice(_fields(data, "", 0, cut_short=cut_short), _MOST_FIELDS))


def _fields(data: bytes, path: str, depth: int, *, cut_short: bool) -> Iterator[tuple[str, str]]:
    """Text and a nested message look alike. What can be printed is taken for text."""
    with suppress(UnicodeDecodeError):
        if depth and data.decode().isprintable():
            yield from ((f"{path}.{inner}", value) for inner, value in fields_of(data))
            return
    try:
        fields = list(_split(data, cut_short=cut_short)) if depth < _MOST_DEPTH else []
    except ValueError:
        fields = []
    if data and not fields:
        yield path, data.decode("latin-1")
    for place, (number, value) in enumerate(fields, 1):
        name = f"{path}.{number}".lstrip(".")
        if isinstance(value, int):
            yield name, str(value)
        else:
            yield from _fields(value, name, depth + 1, cut_short=cut_short and place == len(fields))


def _split(data: bytes, *, cut_short: bool) -> Iterator[tuple[int, int | bytes]]:
    """Protobuf's own parser cannot read the start of a message that is too long to be collected."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, kind = tag >> 3, tag & 7
        if not number or kind not in (_NUMBER, _LENGTH_DELIMITED, *_FIXED_SIZES):
            raise ValueError
        value, at = (_FIXED_SIZES[kind], at) if kind in _FIXED_SIZES else _varint(data, at)
        if kind == _NUMBER:
            yield number, value
            continue
        content, at = data[at : at + value], at + value
        if at > len(data) and not cut_short:
            raise ValueError
        yield number, content if kind == _LENGTH_DELIMITED else int.from_bytes(content, "little")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if not (found := _VARINT(data, at)):
        raise ValueError
    return sum((byte & 127) << 7 * place for place, byte in enumerate(found[0])), found.end()


def failure(status: str, text: str, retry_after: float | None = None) -> Headers:
    """The trailers of a call that failed."""
    trailers = [(b"grpc-status", b"%d" % STATUSES.index(status)), (b"grpc-message", quote(text, " ()").encode())]
    return trailers + [(b"grpc-retry-pushback-ms", b"%d" % ((retry_after or 0) * 1000))] * (retry_after is not None)
