"""Kafka. Each record of a produce or a fetch is a message, and those of one request share their fate."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from drillyard.spec.interception import is_loopback
from drillyard.targets.injector.protocols import calls
from drillyard.targets.injector.protocols.framed import Framed, SizedFrames
from drillyard.targets.injector.protocols.kafka import codec
from drillyard.targets.injector.protocols.kafka.addresses import readdressed
from drillyard.targets.injector.protocols.kafka.codec import COMMIT, FETCH, PRODUCE
from drillyard.targets.injector.proxy.cluster import Address
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.digests import fields_of
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage
from drillyard.targets.injector.proxy.patterns import generalise

_COMMANDS = {PRODUCE: "produce", FETCH: "fetch", COMMIT: "commit"}
_METADATA = 3
_NAME_BROKERS = frozenset([_METADATA, 10, 60])
"""Metadata, FindCoordinator and DescribeCluster."""
_NAME_NEW_LEADERS_FROM = {PRODUCE: 10, FETCH: 16}
_NO_ADDRESS = bytes(4)
"""A list of new leaders comes last and ends near a port, so an answer that ends like this has none."""
_MOST_ASKED = 10_000
_MOST_TOPICS = 100_000
_request_header = struct.Struct("!4xhh4s").unpack_from
_size = struct.Struct("!I").unpack_from


@dataclass(slots=True)
class _Asked:
    api: int
    version: int
    messages: list[tuple[tuple[Any, int], Message]] = field(default_factory=list)
    """Each with its topic and partition."""
    started: float = 0.0
    refusal: tuple[bytes, Passage] | None = None


def _size_at(data: bytes, at: int) -> int:
    return int(_size(data, at)[0]) + 4


class Kafka(Framed):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, SizedFrames(4, _size_at), SizedFrames(4, _size_at))
        self._asked: dict[bytes, _Asked] = {}
        """By correlation id."""
        self._cluster = connection.shared.cluster

    def requests(self, frames: list[bytes], reading: bool) -> None:
        for frame in frames:
            api, version, number = _request_header(frame) if len(frame) >= 12 else (-1, 0, b"")
            if api in _COMMANDS or api in _NAME_BROKERS:
                self.tap.requests += api in _COMMANDS
                self._asked[number] = asked = _Asked(api, version)
                if len(self._asked) > _MOST_ASKED:  # With `acks=0`, nothing answers.
                    del self._asked[next(iter(self._asked))]
                if reading and api in _COMMANDS:
                    self._ask(asked, number, frame)
                    continue
            self.pass_on(frame)

    def replies(self, frames: list[bytes], reading: bool) -> None:
        for frame in frames:
            asked = self._asked.pop(frame[4:8], None)
            if asked is None:
                self.pass_on(frame)
            elif asked.refusal:
                self.send(self.down, *asked.refusal)
            elif asked.api in _NAME_BROKERS:
                self.pass_on(self._leading_back(asked, frame))
            else:
                if asked.version >= _NAME_NEW_LEADERS_FROM.get(asked.api, 1 << 16) and not frame.endswith(_NO_ADDRESS):
                    frame = self._leading_back(asked, frame)
                if asked.messages or (reading and asked.api == FETCH):
                    self._answer(asked, frame)
                else:
                    self.untouched.append(frame)

    def _ask(self, asked: _Asked, number: bytes, frame: bytes) -> None:
        try:
            header, request = codec.read(frame, asked.api, asked.version, answer=False)
        except codec.Unknown:
            self.tap.unread.add("other")
            return self.pass_on(frame)
        answered = getattr(request, "acks", 1) != 0
        asked.messages, asked.started = list(self._messages_of(asked.api, request, answered)), monotonic()
        messages = [message for _, message in asked.messages]
        if not messages:
            return self.pass_on(frame)
        offered = [calls.offer_request(self.connection, Passage(it, "request", refusable=answered)) for it in messages]
        passage = calls.together(offered)
        if passage.refusal:
            # A harmless request takes its place, so that the broker itself keeps the answers in order.
            calls.settle(messages, "injected")
            reply = Passage(passage.message, "reply")
            self.rules.slow_down_answer(reply)
            asked.refusal = codec.refusal(header, request, passage.refusal.code or "REQUEST_TIMED_OUT"), reply
            frame = struct.pack("!ihh4sh", 10, 18, 0, number, 0)
        elif not answered:
            del self._asked[number]
            calls.settle(messages, "accepted")
        self.send(self.up, frame, passage)
        for message in () if answered else messages:
            calls.fire_once_sent(self.connection, message)
        return None

    def _messages_of(self, api: int, request: Any, answered: bool) -> Iterator[tuple[tuple[Any, int], Message]]:
        for topic, partitions in codec.topics_of(request):
            if api != PRODUCE and partitions:
                message = self._message(api, topic, None)
                if api == COMMIT:
                    calls.record(self.connection, message, self._operation(api, topic), repeat="harmless")
                yield (topic, codec.index_of(partitions[0])), message
            for partition in partitions if api == PRODUCE else ():
                for record in codec.records(partition.records):
                    message = self._message(api, topic, record)
                    fields = fields_of(message.body) if self.tap.calls else []
                    identity = record.identity and b"%d %b" % (partition.index, record.identity)
                    operation = self._operation(api, topic)
                    calls.record(self.connection, message, operation, fields, identity, expects_answer=answered)
                    calls.record_published(self.connection, message, [(self._name_of(topic), record.value)])
                    yield (topic, partition.index), message

    def _answer(self, asked: _Asked, frame: bytes) -> None:
        try:
            topics = list(codec.topics_of(codec.read(frame, asked.api, asked.version, answer=True)[1]))
        except codec.Unknown:
            self.tap.unread.add("other")
            return self.pass_on(frame)
        if asked.api == FETCH:
            passages = [calls.offer_answer(self.connection, Passage(it, "reply"), []) for it in self._delivered(topics)]
        else:
            self.tap.round_trip(asked.started)
            done = {(topic, codec.index_of(it)) for topic, each in topics for it in each if not it.error_code.value}
            passages = []
            for place, message in asked.messages:
                calls.settle([message], "accepted" if place in done else "refused")
                passages.append(
                    calls.offer_answer(self.connection, Passage(message, "reply"), [message] * (place in done))
                )
        return self.send(self.down, frame, calls.together(passages)) if passages else self.pass_on(frame)

    def _delivered(self, topics: list[tuple[Any, Any]]) -> Iterator[Message]:
        for topic, partitions in topics:
            for record in (record for partition in partitions for record in codec.records(partition.records)):
                message = self._message(FETCH, topic, record)
                payload = self._name_of(topic), record.value
                calls.record_delivery(self.connection, message, self._operation(FETCH, topic), [payload])
                yield message

    def _message(self, api: int, topic: Any, record: codec.Record | None) -> Message:
        name, headers = self._name_of(topic), record.headers if record else b""
        values = {"command": [_COMMANDS[api]], "topic": [name]}
        body = record.value[:MAX_BODY] if record else b""
        # A commit is the consumer's own bookkeeping, and no effect of a job.
        on, write = f"{_COMMANDS[api]} {name}", api != FETCH
        return Message(on, headers, values, headers, body, write=write, only_reads=api == COMMIT, may_be_a_queues=True)

    def _operation(self, api: int, topic: Any) -> dict[str, str]:
        return {"command": _COMMANDS[api], "topic": generalise(self._name_of(topic), ".")}

    def _name_of(self, topic: Any) -> str:
        return topic if isinstance(topic, str) else self._cluster.topics.get(topic, str(topic))

    def _leading_back(self, asked: _Asked, frame: bytes) -> bytes:
        with suppress(codec.Unknown, OSError):
            header, answer = codec.read(frame, asked.api, asked.version, answer=True)
            if asked.api == _METADATA and len(self._cluster.topics) < _MOST_TOPICS:
                self._cluster.topics |= {
                    it.topic_id: it.name for it in answer.topics if hasattr(it, "topic_id") and it.name
                }
            changed = readdressed(answer, self._on_the_link)
            return frame if changed == answer else codec.written(header, changed)
        self.tap.unread.add("other_servers")
        return frame

    def _on_the_link(self, broker: Address) -> Address:
        upstream, client = self.connection.shared.upstream, self.up.source
        if self.connection.steered or client is None:
            self._cluster.note(broker)
            return broker
        host, port = client.get_extra_info("sockname")[:2]
        here = broker[0] == upstream.host or (is_loopback(broker[0]) and is_loopback(upstream.host))
        # The link's own port outlasts a restart of the injector, and the others do not.
        own = here and broker[1] == upstream.port and self.connection.destination == upstream.address
        if own:
            self._cluster.servers[broker] = port
        return host, self._cluster.port_for(broker)
