"""Reads and writes Kafka's requests and answers with kio, and its records with aiokafka."""

import dataclasses
import io
import struct
import typing
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from aiokafka.record.memory_records import MemoryRecords
from kio import index
from kio.schema.errors import ErrorCode
from kio.serial import entity_reader, entity_writer

PRODUCE, FETCH, COMMIT = 0, 1, 8
_MOST_RECORDS = 10_000


class Unknown(Exception):
    """It is malformed, or of a version that the codec does not have."""


class Record(NamedTuple):
    headers: bytes
    """With its key, in the form that `match.header` reads."""
    value: bytes
    identity: bytes | None
    """What the broker knows a repeat by, if the producer is idempotent."""


def read(frame: bytes, api: int, version: int, *, answer: bool) -> tuple[Any, Any]:
    """The header and the body."""
    try:
        schema: Any = (index.load_response_schema if answer else index.load_request_schema)(api, version)
        header, size = entity_reader(schema.__header_schema__)(frame, 4)
        return header, entity_reader(schema)(frame, 4 + size)[0]
    except Exception as error:  # The codec has no one class for them.
        raise Unknown from error


def written(header: Any, body: Any) -> bytes:
    data = io.BytesIO()
    for part in header, body:
        entity_writer(type(part))(data, part)
    return struct.pack("!i", data.tell()) + data.getvalue()


def records(data: bytes | None) -> Iterator[Record]:
    """As many as can be read. An answer to a fetch may end in part of a batch."""
    batches, count = MemoryRecords(bytes(data or b"")), 0
    try:
        while count < _MOST_RECORDS and (batch := batches.next_batch()) is not None:
            producer = -1 if batch.producer_id is None else batch.producer_id
            for place, it in enumerate(() if batch.is_control_batch else batch):
                lines = [b"\r\n%b: %b" % (name.encode(), value or b"") for name, value in it.headers]
                identity = (
                    b"%d %d %d" % (producer, batch.producer_epoch, batch.base_sequence + place)
                    if producer >= 0
                    else None
                )
                count += 1
                yield Record(b"".join([it.key or b"", *lines, b"\r\n"]), it.value or b"", identity)
    except Exception:
        return


def topics_of(body: Any) -> Iterator[tuple[Any, Any]]:
    """Each topic's name or id, with its partitions, whatever this kind of message calls them."""
    for topic in _first(body, "topic_data", "topics", "responses"):
        partitions = _first(topic, "partition_data", "partition_responses", "partitions")
        yield _first(topic, "name", "topic", "topic_id"), partitions


def index_of(partition: Any) -> int:
    return int(_first(partition, "index", "partition_index", "partition"))


def _first(entity: Any, *names: str) -> Any:
    return next(getattr(entity, name) for name in names if hasattr(entity, name))


def refusal(header: Any, request: Any, code: str) -> bytes:
    """The answer in which every partition of a produce, fetch or commit has this error."""
    schema: Any = index.load_response_from_request(request)
    topics_field, topic_schema = _nested(schema, "responses", "topics")
    partitions_field, partition_schema = _nested(topic_schema, "partition_responses", "partitions")
    failure = {"error_code": ErrorCode[code.lower()], "base_offset": -1, "high_watermark": -1, "records": b""}
    topics = tuple(
        _made(
            topic_schema,
            **dict.fromkeys(["name", "topic", "topic_id"], topic),
            **{
                partitions_field: tuple(
                    _made(partition_schema, index=index_of(it), partition_index=index_of(it), **failure)
                    for it in partitions
                )
            },
        )
        for topic, partitions in topics_of(request)
    )
    body = _made(schema, **{topics_field: topics}, error_code=ErrorCode.none, throttle_time=timedelta(), session_id=0)
    return written(_made(schema.__header_schema__, correlation_id=header.correlation_id), body)


def _nested(schema: Any, *names: str) -> tuple[str, Any]:
    found = next(it for it in dataclasses.fields(schema) if it.name in names)
    return found.name, typing.get_args(found.type)[0]


def _made(schema: Any, **values: Any) -> Any:
    """Takes those of `values` that this version has. A list with no default is empty."""
    fields = dataclasses.fields(schema)
    empty = {it.name: () for it in fields if it.default is dataclasses.MISSING}
    return schema(**empty | {it.name: values[it.name] for it in fields if it.name in values})
