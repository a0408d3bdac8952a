"""AMQP 0-9-1. Frames keep their order, since confirms and acks go by it. Only heartbeats overtake."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from time import monotonic

from drillyard.targets.injector.protocols import calls
from drillyard.targets.injector.protocols.amqp import framing as amqp
from drillyard.targets.injector.protocols.amqp.channel import MOST_AWAITED, Channel, Source, covered
from drillyard.targets.injector.protocols.amqp.framing import Content
from drillyard.targets.injector.protocols.framed import MAX_FRAME, Framed, SizedFrames
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.digests import fields_of
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage, Way
from drillyard.targets.injector.proxy.outlet import Outlet
from drillyard.targets.injector.proxy.patterns import generalise

_BEAT_SECONDS = 0.4
"""Under half of the shortest interval that a client can ask for."""
_ANSWERS = (amqp.ACK, amqp.NACK, amqp.REJECT)
_SHORTEST_ANSWER = 21


class Amqp(Framed):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, SizedFrames(7, amqp.size_at), SizedFrames(7, amqp.size_at))
        self._channels: defaultdict[bytes, Channel] = defaultdict(Channel)
        self._frame_max, self._has_heartbeats = 4096, False
        self._beating: asyncio.Task[None] | None = None
        self._deaf = False
        """A frame of the client's was lost, so no later one can arrive."""

    def requests(self, frames: list[bytes], reading: bool) -> None:
        for frame in frames:
            channel = self._channels[frame[1:3]]
            if self._deaf:
                self.untouched.extend([amqp.HEARTBEAT] * self._has_heartbeats)
            elif frame[0] != amqp.METHOD:
                if content := self._carry(channel, "request", frame):
                    self._publish(channel, content)
            elif (method := frame[7:11]) == amqp.PUBLISH:
                self.tap.requests += 1
                if not (reading and self._begin(channel, "request", frame)):
                    channel.forward()
                    self.untouched.append(frame)
            elif method in _ANSWERS and len(frame) >= _SHORTEST_ANSWER:
                self._acknowledge(channel, method, frame)
            elif method == amqp.COMMIT and channel.uncommitted is not None:
                self._commit(channel, frame)
            else:
                self._follow(channel, method, frame)

    def replies(self, frames: list[bytes], reading: bool) -> None:
        for frame in frames:
            channel = self._channels[frame[1:3]]
            if frame[0] != amqp.METHOD:
                if content := self._carry(channel, "reply", frame):
                    self._deliver(channel, content)
            elif (method := frame[7:11]) in (amqp.DELIVER, amqp.GET_OK):
                if not (reading and self._begin(channel, "reply", frame)):
                    self.untouched.append(frame)
            elif method in _ANSWERS and len(frame) >= _SHORTEST_ANSWER:
                self._confirm(channel, method, frame)
            elif method == amqp.COMMIT_OK and channel.committing and (commit := channel.committing.popleft()):
                calls.settle(done := commit.commits or (), "accepted")
                self.send(self.down, frame, calls.offer_answer(self.connection, Passage(commit, "reply"), done))
            else:
                self._follow(channel, method, frame)

    def flush(self, way: Way) -> None:
        for channel in self._channels.values():
            if content := channel.content.pop(way, None):
                (self.up if way == "request" else self.down).write(b"".join(content.frames))
        super().flush(way)

    def send(self, outlet: Outlet, data: bytes, passage: Passage, sent: Callable[[], object] | None = None) -> None:
        super().send(outlet, data, passage, sent)
        self._deaf |= bool(passage.lost) and outlet is self.up
        if (passage.aside or passage.lost) and self._has_heartbeats and not self._beating:
            self._beating = self.connection.shared.spawn(self._beat())

    async def _beat(self) -> None:
        """A peer whose messages are held sends no heartbeats, as it takes the connection to be busy."""
        while self.up.holding or self.down.holding:
            self.up.send_ahead(amqp.HEARTBEAT)
            self.down.send_ahead(amqp.HEARTBEAT)
            await asyncio.sleep(_BEAT_SECONDS)
        self._beating = None

    def _follow(self, channel: Channel, method: bytes, frame: bytes) -> None:
        # After a Close, frames that were already on their way still come.
        if method == amqp.OPEN:
            del self._channels[frame[1:3]]
        elif method == amqp.CLOSE:
            channel.closing = True
        elif method == amqp.CONFIRM:
            channel.confirms = True
        elif method in (amqp.TX, amqp.ROLLBACK):
            channel.uncommitted = []
        elif method in (amqp.TUNE_OK, amqp.CONSUME, amqp.CONSUME_OK, amqp.GET) and (it := amqp.decoded(frame)):
            if method == amqp.TUNE_OK:
                self._frame_max, self._has_heartbeats = max(it.frame_max, 4096), it.heartbeat > 0
            elif method == amqp.CONSUME_OK:
                channel.consumers.setdefault(it.consumer_tag, channel.asked_for)
            else:
                channel.asked_for = Source(it.queue, not it.no_ack)
                if method == amqp.CONSUME and it.consumer_tag:
                    channel.consumers[it.consumer_tag] = channel.asked_for
            if len(channel.consumers) > MOST_AWAITED:
                del channel.consumers[next(iter(channel.consumers))]
        self.pass_on(frame)

    def _begin(self, channel: Channel, way: Way, frame: bytes) -> bool:
        if method := amqp.decoded(frame):
            channel.content[way] = Content(method, [frame])
        return method is not None

    def _carry(self, channel: Channel, way: Way, frame: bytes) -> Content | None:
        """Returns a message once it is whole."""
        content = channel.content.get(way) if channel.content else None
        if content is None:
            self.untouched.append(frame)
            return None
        content.add(frame)
        if content.missing > MAX_FRAME:
            self._requests.broken = self._replies.broken = True
        return channel.content.pop(way) if content.missing == 0 else None

    def _publish(self, channel: Channel, content: Content) -> None:
        exchange, key, number = content.method.exchange, content.method.routing_key, content.frames[0][1:3]
        operation = {"exchange": generalise(exchange, ".")} if exchange else {}
        operation["routing_key"] = generalise(key, ".")
        message = content.message(
            f"publish {exchange} {key}".replace("  ", " "), {"exchange": [exchange], "routing_key": [key]}
        )
        message.write, message.commits = True, None if channel.uncommitted is None else []
        answered = channel.confirms or channel.uncommitted is not None
        fields = [("/", key), *fields_of(message.body)] if self.tap.calls else []
        calls.record(self.connection, message, operation, fields, expects_answer=answered)
        calls.record_published(self.connection, message, [((exchange, key), content.body)])
        passage = Passage(message, "request", body=_editable(content), refusable=channel.confirms)
        passage.resend = lambda _: self._publish_again(number, channel, self._as_edited(content, passage))
        calls.offer_request(self.connection, passage, message.commits)
        raw = self._as_edited(content, passage)
        if passage.refusal:
            channel.published, channel.renumbered = channel.published + 1, True
            self.rules.slow_down_answer(passage)
            return self.send(self.down, amqp.confirmation(number, amqp.NACK, channel.published), passage)
        channel.forward(message, monotonic())
        if channel.uncommitted is not None and len(channel.uncommitted) < MOST_AWAITED:
            channel.uncommitted.append(message)
        if not (channel.confirms or passage.lost):
            calls.settle([message], "uncommitted" if answered else "accepted")
        self.send(self.up, raw, passage, passage.report_passed)
        return None if answered or passage.lost else calls.fire_once_sent(self.connection, message)

    def _publish_again(self, number: bytes, channel: Channel, raw: bytes) -> None:
        if self._channels.get(number) is channel and not (
            channel.closing or self.opaque or self._deaf or self.up.ended
        ):
            channel.forward(copy=True)
            self.up.write(raw)

    def _confirm(self, channel: Channel, method: bytes, frame: bytes) -> None:
        tag, flags = amqp.tag_and_flags(frame)
        answered = covered(channel.unconfirmed, tag, multiple=bool(flags & 1))
        one_by_one = channel.renumbered or (self.rules.intercepting and bool(answered))
        for number, message, started in answered:
            if message:
                self.tap.round_trip(started)
                calls.settle([message], "accepted" if method == amqp.ACK else "refused")
            if one_by_one and number and message:
                passage = calls.offer_answer(
                    self.connection, Passage(message, "reply"), [message] * (method == amqp.ACK)
                )
                self.send(self.down, amqp.confirmation(frame[1:3], method, number), passage)
            elif one_by_one and number:
                self.pass_on(amqp.confirmation(frame[1:3], method, number))
        if not one_by_one:
            self.untouched.append(frame)

    def _commit(self, channel: Channel, frame: bytes) -> None:
        commit = Message("commit", commits=channel.uncommitted)
        channel.committing.append(commit if commit.commits else None)
        channel.uncommitted = []
        self.send(self.up, frame, calls.offer_request(self.connection, Passage(commit, "request"), commit.commits))

    def _deliver(self, channel: Channel, content: Content) -> None:
        method = content.method
        source = channel.consumers.get(getattr(method, "consumer_tag", ""), channel.asked_for)
        message = content.message(f"deliver {source.queue}", {"queue": [source.queue]})
        self.connection.about = message
        payload = (method.exchange, method.routing_key), content.body
        calls.record_delivery(self.connection, message, {"queue": generalise(source.queue, ".")}, [payload])
        if message.call:
            message.call.amend(expects_answer=source.acknowledges, taken_off=not source.acknowledges)
        if source.acknowledges and len(channel.unacknowledged) < MOST_AWAITED:
            channel.unacknowledged[method.delivery_tag] = message
        passage = calls.offer_answer(self.connection, Passage(message, "reply", body=_editable(content)), [])
        self.send(self.down, self._as_edited(content, passage), passage)

    def _acknowledge(self, channel: Channel, method: bytes, frame: bytes) -> None:
        tag, flags = amqp.tag_and_flags(frame)
        taken = covered(channel.unacknowledged, tag, multiple=bool(flags & 1) and method != amqp.REJECT)
        if not taken:
            return self.untouched.append(frame)
        acks = [
            Message(it.on.replace("deliver", "ack", 1), it.raw, it.values, it.headers, it.body, write=True, job=it.job)
            for it in taken
        ]
        passage = calls.together([calls.offer_request(self.connection, Passage(it, "request")) for it in acks])
        # A message that is turned down may come back, at once or by way of a dead-letter exchange.
        for call in filter(None, (it.call for it in taken)):
            call.amend(taken_off=method == amqp.ACK and not (passage.lost or passage.waits or passage.cut))
        self.send(self.up, frame, passage)
        for ack in () if passage.lost else acks:
            calls.fire_once_sent(self.connection, ack)
        return None

    def _as_edited(self, content: Content, passage: Passage) -> bytes:
        if passage.edited and passage.body is not None:
            return content.with_body(passage.body, self._frame_max)
        return b"".join(content.frames)


def _editable(content: Content) -> bytes | None:
    return body if len(body := content.body) <= MAX_BODY else None
