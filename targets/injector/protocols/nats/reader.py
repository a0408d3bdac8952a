"""NATS and JetStream. Only whole frames are forwarded, so another can be put between any two."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic

from drillyard.targets.injector.protocols.nats import framing
from drillyard.targets.injector.protocols.nats.framing import (
    INTERNAL_PREFIXES,
    MAX_FRAME,
    MAX_LINE,
    Awaited,
    Frame,
    Subscriptions,
)
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING, Partial, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.digests import fields_of
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage, Wait, Way, text
from drillyard.targets.injector.proxy.outlet import Outlet
from drillyard.targets.injector.proxy.trigger import Trigger

_PUBLISHES = frozenset([b"PUB", b"HPUB"])
_DELIVERIES = frozenset([b"MSG", b"HMSG"])
_CONTROLS = frozenset([b"PING", b"PONG", b"SUB", b"UNSUB", b"CONNECT", b"INFO", b"+OK", b"-ERR"])


class _Passage(Passage):
    __slots__ = ()

    def answered(self) -> Sequence[Message]:
        # An answer is a message of its own here. A consumer's ack is selected by its subject, or by the delivery's.
        message = self.message
        acks = [message] if self.way == "request" and message.internal and message.write else []
        return [*acks, self.cause] if self.cause else acks


class Nats(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._partial: dict[Way, Partial] = {"request": Partial(), "reply": Partial()}
        self._subscriptions = Subscriptions()
        self._asked, self._delivered = Awaited(), Awaited()
        self._pings: deque[Callable[[], None] | None] = deque()
        """Those that the server has yet to answer: None for the client's, and for the link's own what to do then."""

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            super().from_client(data)
        else:
            self._scan(data, self.up, _PUBLISHES)

    def from_server(self, data: bytes) -> None:
        if self.opaque:
            super().from_server(data)
        else:
            self._scan(data, self.down, _DELIVERIES)

    def flush(self, way: Way) -> None:
        if self._partial[way].parts:
            (self.up if way == "request" else self.down).write(self._partial[way].take())

    def _scan(self, data: bytes, outlet: Outlet, carriers: frozenset[bytes]) -> None:
        """Frames that nothing is done to stay together, and leave in one write."""
        kept = self._partial[outlet.way]
        if kept.parts:
            data = kept.add(data)
        at = sent = 0
        size, readable, publishing = len(data), True, carriers is _PUBLISHES
        tap = self.tap
        reading = self.rules.active or tap.reading
        while at < size:
            end = data.find(b"\n", at) + 1
            if not end:
                readable = size - at <= MAX_LINE and framing.COULD_BEGIN(data, at) is not None
                kept.keep(data[at:])
                break
            words = data[at:end].split()
            op = words[0].upper() if words else b""
            if op in carriers and len(words) > 2 and words[-1].isdigit() and len(words[-1]) < 9:
                end += int(words[-1]) + 2
                if end > size:
                    readable = end - at <= MAX_FRAME
                    kept.keep(data[at:], end - size)
                    break
                if publishing and not words[1].startswith(INTERNAL_PREFIXES):
                    tap.requests += 1
                    timed = tap.timing and len(words) > (3 if op == b"PUB" else 4)  # it has a reply subject
                else:
                    timed = not publishing and words[1] in self._asked.entries
                if not (reading or timed):
                    at = end
                    continue
            elif op not in _CONTROLS or len(self._pings) > MAX_PENDING:
                readable = False
                kept.keep(data[at:])
                break
            if sent < at:
                outlet.write(data[sent:at])
            if op in carriers and (frame := Frame.read(op, words, data[at:end])):
                self._publish(frame) if publishing else self._deliver(frame)
            else:
                self._control(outlet, op, words, data[at:end])
            sent = at = end
        if sent < at:
            outlet.write(data[sent:at])
        if not readable:
            self.stop_reading(recognise(data[at:]))

    def _control(self, outlet: Outlet, op: bytes, words: list[bytes], raw: bytes) -> None:
        self.connection.about = None
        if outlet is self.up:
            self._subscriptions.note(op, words)
            if op == b"PING":
                self._pings.append(None)
        elif op == b"INFO":
            raw = framing.without_addresses(raw)
        elif op == b"PONG" and self._pings and (ours := self._pings.popleft()):
            ours()
            return
        if self.rules.intercepting:
            outlet.send(raw, self.rules.apply(_Passage(Message("", internal=True, silent=True), outlet.way)))
        else:
            outlet.write(raw)

    def _publish(self, frame: Frame) -> None:
        message = frame.message("publish")
        message.write = frame.is_ack or not message.internal
        passage = _Passage(message, "request", refusable=True)
        if frame.is_ack and (delivery := self._delivered.pop(frame.subject)):
            passage.cause, message.origin = delivery[0], delivery[0].raw
        self.connection.about = None if message.internal else message
        if message.write:
            self.connection.saw(message, **({"subject": frame.pattern()} if self.tap.calls else {}))
        if message.call and message.call.write and self.tap.calls:
            fields = [("/", "" if frame.is_ack else text(frame.subject)), *fields_of(frame.body)]
            message.call.amend(**self.tap.calls.digests.of_write(fields, message.header(b"nats-msg-id")))
            message.call.amend(**({"repeat": "harmless"} if frame.is_ack else {}))
        if message.write and self.tap.owner_of:
            self.tap.learn(self.connection.process, subject=frame.pattern())
        if self.rules.intercepting:
            self._offer(frame, passage, self.up)
        if message.call:
            # Nothing answers a plain publish: the server has it as soon as it is passed on.
            passed = "accepted" if not (frame.reply or passage.lost) else "unanswered"
            message.call.amend(outcome="injected" if passage.refusal else passed, expects_answer=bool(frame.reply))
        if passage.refusal:
            self.down.send(self._subscriptions.refusal(frame), passage, may_overtake=True)
        elif not passage.lost:
            if frame.reply and not frame.subject.startswith(framing.PULL):
                self._asked.put(frame.reply, message, monotonic())
            self._forward_publish(frame, passage)

    def _forward_publish(self, frame: Frame, passage: Passage) -> None:
        before = self.rules.triggered("before_write", [passage.message])
        after = [] if frame.reply else self.rules.triggered("after_write", [passage.message])
        passage.waits += [self.connection.fire(trigger, write) for trigger, write in before]
        self._forward(frame, passage, self.up, may_overtake=not (before or after))
        for trigger, write in after:
            # Nothing answers a plain publish, but a PONG shows that the server has taken all that came before its PING.
            wait = trigger.hold()
            self._pings.append(partial(self._fire_late, trigger, write, wait))
            self.up.write(b"PING\r\n")
            self.up.send(b"", Passage(write, "request", waits=[wait]))

    def _fire_late(self, trigger: Trigger, write: Message, wait: Wait) -> None:
        self.down.send(b"", Passage(write, "reply", waits=[self.connection.fire(trigger, write, wait)]))

    def _deliver(self, frame: Frame) -> None:
        message = frame.message("deliver")
        passage = _Passage(message, "reply")
        if asked := self._asked.pop(frame.subject):
            passage.cause, message.internal = asked[0], True
            if not asked[0].internal:
                self.tap.round_trip(asked[1])
        self.connection.about = passage.cause or (None if message.internal else message)
        refused = frame.is_error
        if passage.cause and passage.cause.call:
            passage.cause.call.amend(outcome="refused" if refused else "accepted")
            if passage.cause.call.write and self.tap.calls and not refused:
                asked_for = fields_of(passage.cause.body)
                passage.cause.call.amend(
                    **self.tap.calls.digests.of_answer(fields_of(frame.body), asked_for, passage.cause.on)
                )
        if (self.rules.intercepting or self.tap.calls) and frame.reply and frame.reply.startswith(framing.ACK):
            self._delivered.put(frame.reply, message, 0.0)
        if not self.rules.intercepting:
            self.down.write(frame.raw)
            return
        message.job = self.connection.job
        self._offer(frame, passage, self.down)
        after = self.rules.triggered("after_write", [passage.cause]) if passage.cause and not refused else []
        passage.waits += [self.connection.fire(trigger, write) for trigger, write in after]
        if passage.cause and passage.cause.call and (passage.lost or passage.waits):
            passage.cause.call.amend(unheard=True)
        if not passage.lost:
            self._forward(frame, passage, self.down, may_overtake=not after)

    def _offer(self, frame: Frame, passage: Passage, outlet: Outlet) -> None:
        passage.resend = partial(self._resend, outlet)
        from_stream = passage.cause is not None and framing.STREAM_ANSWER(frame.body)
        if len(frame.body) <= MAX_BODY and not from_stream:
            passage.body = frame.body
        self.rules.apply(passage)

    def _resend(self, outlet: Outlet, raw: bytes) -> None:
        if not (self.opaque or outlet.ended):
            outlet.write(raw)

    def _forward(self, frame: Frame, passage: Passage, outlet: Outlet, *, may_overtake: bool) -> None:
        raw = frame.with_body(passage.body) if passage.edited and passage.body is not None else frame.raw
        outlet.send(raw, passage, may_overtake=may_overtake, sent=passage.report_passed)
