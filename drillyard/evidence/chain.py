"""The hash chain over a run's records: `hash = sha256(previous hash + sha256(body))`, from 32 zero bytes."""

import hashlib
from dataclasses import dataclass

from drillyard.records.evidence import RECORD, Record

START = "00" * 32


@dataclass(frozen=True)
class Entry:
    seq: int
    """Counts from 1."""
    kind: str
    body: str
    """The record as one line of JSON. These exact characters, in UTF-8, are what is hashed."""
    hash: str

    def record(self) -> Record:
        return RECORD.validate_json(self.body)


def encode(record: Record) -> str:
    return record.model_dump_json()


def body_digest(body: str) -> bytes:
    return hashlib.sha256(body.encode()).digest()


def extend(previous: str, body: str) -> str:
    return hashlib.sha256(bytes.fromhex(previous) + body_digest(body)).hexdigest()
