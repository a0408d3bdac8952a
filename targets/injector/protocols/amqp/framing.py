"""The frames of AMQP 0-9-1, and a message that is put together from them."""

import struct
from dataclasses import dataclass, field
from typing import Any

import pamqp.frame
from pamqp.body import ContentBody
from pamqp.exceptions import UnmarshalingException

from drillyard.targets.injector.proxy.message import MAX_BODY, Message

PROTOCOL_HEADER = b"AMQP\0\0\x09\x01"
METHOD, HEADER, BODY, _HEARTBEAT = 1, 2, 3, 8
HEARTBEAT = b"\x08\0\0\0\0\0\0\xce"


def _id(class_id: int, method_id: int) -> bytes:
    return struct.pack("!HH", class_id, method_id)


TUNE_OK, OPEN, CLOSE = _id(10, 31), _id(20, 10), _id(20, 40)
CONSUME, CONSUME_OK, PUBLISH, DELIVER = _id(60, 20), _id(60, 21), _id(60, 40), _id(60, 60)
GET, GET_OK, ACK, REJECT, NACK = _id(60, 70), _id(60, 71), _id(60, 80), _id(60, 90), _id(60, 120)
CONFIRM, TX, COMMIT, COMMIT_OK, ROLLBACK = _id(85, 10), _id(90, 10), _id(90, 20), _id(90, 21), _id(90, 30)
_size = struct.Struct("!I").unpack_from
tag_and_flags = struct.Struct("!11xQB").unpack_from
"""Of an ack, a nack or a reject. Its lowest flag covers all earlier tags too, but for a reject."""


def size_at(data: bytes, at: int) -> int:
    if data[at] in (METHOD, HEADER, BODY, _HEARTBEAT):
        return int(_size(data, at + 3)[0]) + 8
    return 8 if data.startswith(PROTOCOL_HEADER, at) else 0


def decoded(frame: bytes) -> Any:
    """None if it is malformed, which is for its receiver to say."""
    try:
        return pamqp.frame.unmarshal(frame)[2]
    except (UnmarshalingException, ValueError, struct.error, RecursionError):
        return None


def confirmation(channel: bytes, method: bytes, tag: int) -> bytes:
    return b"\1" + channel + struct.pack("!I4sQB", 13, method, tag, 0) + b"\xce"


@dataclass(slots=True)
class Content:
    """A method, its header, and its body."""

    method: Any
    frames: list[bytes]
    missing: int = -1
    _body: list[bytes] = field(default_factory=list)

    def add(self, frame: bytes) -> None:
        self.frames.append(frame)
        if frame[0] == HEADER:
            self.missing = int.from_bytes(frame[11:19])
        else:
            self._body.append(frame[7:-1])
            self.missing = max(self.missing - len(self._body[-1]), 0)

    @property
    def body(self) -> bytes:
        return b"".join(self._body)

    def message(self, on: str, values: dict[str, list[str]]) -> Message:
        header = decoded(self.frames[1])
        properties = dict(header.properties) if header else {}
        fields = {name.replace("_", "-"): it for name, it in properties.items() if isinstance(it, str)}
        lines = "".join(f"\r\n{name}: {it}" for name, it in (fields | (properties.get("headers") or {})).items())
        headers = f"{on}{lines}\r\n".encode(errors="replace")
        return Message(on, headers, values, headers, self.body[:MAX_BODY], may_be_a_queues=True)

    def with_body(self, body: bytes, most: int) -> bytes:
        method, header = self.frames[:2]
        channel, room = int.from_bytes(method[1:3]), most - 8
        pieces = (pamqp.frame.marshal(ContentBody(body[at : at + room]), channel) for at in range(0, len(body), room))
        return b"".join([method, header[:11], len(body).to_bytes(8), header[19:], *pieces])
