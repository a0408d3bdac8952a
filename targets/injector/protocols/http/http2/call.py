"""What a stream's request is, to the faults that select it and to the record of its call."""

import re
from urllib.parse import unquote

from drillyard.targets.injector.protocols import calls
from drillyard.targets.injector.protocols.http import framing
from drillyard.targets.injector.protocols.http.http2 import grpc
from drillyard.targets.injector.protocols.http.http2.end import Headers
from drillyard.targets.injector.protocols.http.writes import Write, idempotency_key
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.digests import Fields
from drillyard.targets.injector.proxy.message import Message, text
from drillyard.targets.injector.proxy.patterns import generalise

_READS = ("GET", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_LOOKS_LIKE_AN_ID = re.compile(r"\S*\d\S*").fullmatch


def as_lines(headers: Headers) -> bytes:
    """As HTTP/1.1 writes them, which is what matches and digests read."""
    return b"".join([b"\r\n%b: %b" % header for header in headers]) + b"\r\n"


def is_grpc(headers: Headers) -> bool:
    return any(name == b"content-type" and value.split(b"+")[0] == b"application/grpc" for name, value in headers)


def _as_text(fields: Fields) -> bytes:
    return "\n".join(value for _, value in fields).encode()


class Call:
    def __init__(self, connection: Connection, headers: Headers, body: bytes) -> None:
        self._connection, named = connection, dict(headers)
        self._write: Write | None = None
        self._fields: Fields = []
        head, (path, _, query) = as_lines(headers), text(named.get(b":path", b"")).partition("?")
        self._method = path.lstrip("/") if is_grpc(headers) else ""
        if self._method:
            self.message = self._read_grpc(head, path, body)
        else:
            self.message = self._read_plain(head, text(named.get(b":method", b"")), path, query, body)

    @property
    def polls(self) -> bool:
        return grpc.polls_for_a_task(self._method)

    def answered(self, headers: Headers, body: bytes, *, carried_out: bool) -> None:
        message, log = self.message, self._connection.shared.tap.calls
        calls.settle([message], "accepted" if carried_out else "refused")
        if carried_out and self.polls:
            if task := grpc.fields_of_first_message(body):
                message.origin = _as_text(task)
                calls.record_delivery(self._connection, message, {"method": grpc.pattern(self._method)})
        elif carried_out and log and message.call and message.call.write:
            if self._write:
                head = b"HTTP/1.1 " + dict(headers).get(b":status", b"") + as_lines(headers)
                body = framing.decode(head, body) or b""
                message.call.amend(**self._write.answered(log.digests, self._connection.shared.models, head, body))
                return
            echoes = {value for _, value in self._fields}
            own = [it for _, it in grpc.fields_of_first_message(body) if it not in echoes]
            # A number alone may be a status.
            named = any(not it.isdigit() or len(it) > 3 for it in filter(_LOOKS_LIKE_AN_ID, own))
            message.call.amend(resource=log.digests.of(*own) if named else None, unnamed=True)

    def _read_grpc(self, head: bytes, path: str, body: bytes) -> Message:
        method, self._fields = self._method, grpc.fields_of_first_message(body)
        message = Message(method, head, {"method": [method], "path": [path]}, head, _as_text(self._fields))
        message.write, message.may_be_a_queues = not grpc.only_reads(method), grpc.is_temporal(method)
        # Temporal's answers to tasks are bookkeeping, and it knows a repeated start or signal by its request id.
        message.only_reads = message.may_be_a_queues
        if not self.polls:
            operation = {"method": grpc.pattern(method)}
            calls.record(self._connection, message, operation, self._fields, idempotency_key(message))
        return message

    def _read_plain(self, head: bytes, method: str, path: str, query: str, body: bytes) -> Message:
        values, log = {"method": [method], "path": [path, unquote(path)]}, self._connection.shared.tap.calls
        message = Message(f"{method} {path}", head, values, head, framing.decode(head, body) or body)
        message.write = method not in _READS
        if log:
            self._write = Write(method, path, query, message)
            message.only_reads = self._write.only_reads
        calls.record(self._connection, message, {"method": method, "path": generalise(path, "/")})
        if log and self._write and message.call and message.call.write:
            message.call.amend(**self._write.sent(log.digests))
        return message
