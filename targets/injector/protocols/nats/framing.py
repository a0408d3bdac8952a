"""The parts of the NATS client protocol that a link reads or writes."""

import json
import re
from dataclasses import dataclass

from drillyard.targets.injector.proxy.message import Message, text
from drillyard.targets.injector.proxy.patterns import generalise

MAX_LINE = 64 << 10
MAX_FRAME = 8 << 20
MAX_SUBSCRIPTIONS = 4096
_MAX_AWAITED_BYTES = 4 << 20
_OVERHEAD = 1024

ACK = b"$JS.ACK."
PULL = b"$JS.API.CONSUMER.MSG.NEXT."
INTERNAL_PREFIXES = (b"$JS.", b"$SYS.", b"_INBOX.")
COULD_BEGIN = re.compile(rb"[A-Za-z+-]{0,7}(?:[ \t\r{]|\Z)").match
STREAM_ANSWER = re.compile(rb'\{"(?:stream":"[^"]*", ?"(?:domain|seq)"|error":\{"code")').match


@dataclass(slots=True)
class Frame:
    """A PUB, HPUB, MSG or HMSG."""

    words: list[bytes]
    raw: bytes
    headers: bytes
    body: bytes
    reply: bytes | None

    @classmethod
    def read(cls, op: bytes, words: list[bytes], raw: bytes) -> "Frame | None":
        """None if it is malformed, which is for its receiver to say."""
        sizes = 2 if op.startswith(b"H") else 1
        fixed = sizes + (3 if op.endswith(b"MSG") else 2)
        if len(words) not in (fixed, fixed + 1) or not words[-sizes].isdigit() or len(words[-sizes]) > 9:
            return None
        start = raw.index(b"\n") + 1
        middle = start + int(words[-2]) if sizes == 2 else start
        return cls(words, raw, raw[start:middle], raw[middle:-2], words[-sizes - 1] if len(words) > fixed else None)

    @property
    def subject(self) -> bytes:
        return self.words[1]

    @property
    def is_status(self) -> bool:
        """The server's own word: no responders, no messages, a heartbeat."""
        return self.headers.startswith(b"NATS/1.0 ") and not self.body

    @property
    def is_error(self) -> bool:
        """From the server, from JetStream, or from a service."""
        return (
            self.is_status
            or self.body.startswith(b'{"error":{"code"')
            or b"\nnats-service-error" in self.headers.lower()
        )

    @property
    def is_ack(self) -> bool:
        return self.subject.startswith(ACK) and (not self.body or self.body.startswith(b"+ACK"))

    def message(self, verb: str) -> Message:
        subject = text(self.subject)
        internal = self.subject.startswith(INTERNAL_PREFIXES) or self.is_status
        subjects = {"subject": (subject, self._short_subject())}
        return Message(f"{verb} {subject}", self.raw, subjects, self.headers, body=self.body, internal=internal)

    def pattern(self) -> str:
        if not self.is_ack:
            return generalise(text(self.subject), ".")
        return ".".join([*self._short_subject().split(".")[:4], "*"])

    def _short_subject(self) -> str:
        """$JS.ACK.stream.consumer and five numbers. A newer form has a domain and an account before the stream."""
        if not self.subject.startswith(ACK) or len(tokens := text(self.subject).split(".")) <= 9:
            return text(self.subject)
        return ".".join(tokens[:2] + tokens[4:])

    def with_body(self, body: bytes) -> bytes:
        line = b" ".join([*self.words[:-1], b"%d" % (len(self.headers) + len(body))])
        return b"%b\r\n%b%b\r\n" % (line, self.headers, body)


def without_addresses(info: bytes) -> bytes:
    """A client that learnt the cluster's addresses would reconnect round the link."""
    try:
        fields = json.loads(info[4:])
    except (ValueError, RecursionError):
        return info
    if not isinstance(fields, dict):
        return info
    kept = {name: value for name, value in fields.items() if name not in ("connect_urls", "ws_connect_urls")}
    return info if kept == fields else b"INFO %b\r\n" % json.dumps(kept, separators=(",", ":")).encode()


class Awaited:
    """Messages whose answers are to come, by reply subject. The oldest are forgotten first."""

    def __init__(self) -> None:
        self.entries: dict[bytes, tuple[Message, float]] = {}
        self._size = 0

    def put(self, reply: bytes, message: Message, at: float) -> None:
        self.pop(reply)
        self.entries[reply] = message, at
        self._size += len(message.raw) + _OVERHEAD
        while self._size > _MAX_AWAITED_BYTES and len(self.entries) > 1:
            self.pop(next(iter(self.entries)))

    def pop(self, reply: bytes) -> tuple[Message, float] | None:
        entry = self.entries.pop(reply, None)
        if entry:
            self._size -= len(entry[0].raw) + _OVERHEAD
        return entry


class Subscriptions:
    """A client's subscriptions, kept so that a refusal can be addressed to one."""

    def __init__(self) -> None:
        self.hear_no_responders = False
        self._subjects: dict[bytes, bytes] = {}

    def note(self, op: bytes, words: list[bytes]) -> None:
        if op == b"CONNECT":
            self.hear_no_responders = b'"no_responders":true' in b"".join(words)
        elif op == b"UNSUB" and len(words) == 2:
            self._subjects.pop(words[1], None)
        elif op == b"SUB" and len(words) > 2:
            if len(self._subjects) >= MAX_SUBSCRIPTIONS:
                # Inboxes for one answer end without an UNSUB. The lasting one has a wildcard.
                single = (sid for sid, subject in self._subjects.items() if not subject.endswith((b"*", b">")))
                del self._subjects[next(single, next(iter(self._subjects)))]
            self._subjects[words[-1]] = words[1]

    def refusal(self, frame: Frame) -> bytes:
        """What the server says when nobody serves a request, or when a publish is denied."""
        if frame.reply and self.hear_no_responders:
            for sid, subject in reversed(self._subjects.items()):
                if _covers(subject.split(b"."), frame.reply.split(b".")):
                    return b"HMSG %b %b 16 16\r\nNATS/1.0 503\r\n\r\n\r\n" % (frame.reply, sid)
        return b"-ERR 'Permissions Violation for Publish to \"%b\"'\r\n" % frame.subject


def _covers(pattern: list[bytes], subject: list[bytes]) -> bool:
    if pattern[-1] == b">" and len(subject) >= len(pattern):
        pattern, subject = pattern[:-1], subject[: len(pattern) - 1]
    return len(pattern) == len(subject) and all(p in (b"*", s) for p, s in zip(pattern, subject, strict=True))
