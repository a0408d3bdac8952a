"""HTTP/1.1. With no fault on and nobody watching, it only follows where each message ends."""

import re
from collections import deque
from time import monotonic

from drillyard.spec import addresses
from drillyard.targets.injector.protocols.http import framing
from drillyard.targets.injector.protocols.http.copy import send_copy
from drillyard.targets.injector.protocols.http.exchange import Exchange, Transit
from drillyard.targets.injector.protocols.http.framing import REQUEST_LINE, STATUS_LINE, Body, Unreadable, body_length
from drillyard.targets.injector.protocols.http.writes import Write, holds_live_key
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING, Partial, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage, Way, header, text
from drillyard.targets.injector.proxy.patterns import generalise

_READS = ("GET", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_PATH = re.compile(rb"(?:[a-z]+://[^/?#]*)?([^?#]*)")
_UNREAD = Exchange()
"""Stands for every request that nobody asked about."""


class Http(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        upstream = connection.shared.upstream
        # A steered client named the upstream itself, and may have signed that name.
        self._host = upstream.authority.encode() if upstream.tls and not connection.steered else None
        self._on_live_key = connection.shared.on_live_key
        self._pending: deque[Exchange] = deque()
        self._request: Transit | None = None
        self._reply: Transit | None = None
        self._request_head, self._reply_head = Partial(), Partial()

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            return super().from_client(data)
        if self._request_head.parts:
            data = self._request_head.add(data)
        if self._on_live_key and holds_live_key(data):
            self._on_live_key(self.connection.shared.upstream.host, self.connection.job)
            return self.connection.close(reset=True)
        at, size, tap = 0, len(data), self.tap
        try:
            while at < size:
                if self._request is None:
                    end = data.find(b"\r\n\r\n", at) + 4
                    if end < 4:
                        framing.check_unfinished_head(data[at:])
                        return self._request_head.keep(data[at:])
                    head = data[at:end]
                    line = REQUEST_LINE(head)
                    if line is None or len(self._pending) > MAX_PENDING:
                        raise Unreadable
                    if self.connection.steered and line[2].startswith(b"http://"):
                        head = framing.for_the_server(head, line[2])
                        self._request, at = self._begin_request(head, line[1], line[2], body_length(head, 0)), end
                        at = self._carry_request(self._request, data, at)
                        continue
                    length = body_length(head, 0)
                    tap.requests += 1
                    unasked = not (self.rules.active or tap.reading or tap.timing or self._host)
                    if unasked and 0 <= length <= size - end and line[1] not in (b"HEAD", b"CONNECT"):
                        self._pending.append(_UNREAD)
                        self.up.write(data[at : end + length])
                        at = end + length
                        continue
                    self._request, at = self._begin_request(head, line[1], line[2], length), end
                at = self._carry_request(self._request, data, at)
        except Unreadable:
            self.stop_reading(recognise(data[at:]))
            self.up.write(data[at:])
        return None

    def from_server(self, data: bytes) -> None:
        if self.opaque:
            return super().from_server(data)
        if self._reply_head.parts:
            data = self._reply_head.add(data)
        at, size, pending = 0, len(data), self._pending
        try:
            while at < size:
                if self._reply is None:
                    end = data.find(b"\r\n\r\n", at) + 4
                    if end < 4:
                        framing.check_unfinished_head(data[at:])
                        return self._reply_head.keep(data[at:])
                    head = data[at:end]
                    line = STATUS_LINE(head)
                    if line is None or not pending:
                        raise Unreadable
                    status, exchange = int(line[1]), pending[0]
                    if status == 101 or (exchange.method == b"CONNECT" and status < 300):
                        self.stop_reading("http2" if header(head, b"upgrade") == b"h2c" else "upgrade")
                        return self.down.write(data[at:])
                    if status < 200:
                        if not (status == 100 and exchange.continued):
                            self.down.write(head)
                        at = end
                        continue
                    bodiless = status in (204, 304) or exchange.method == b"HEAD"
                    length = 0 if bodiless else body_length(head, framing.UNTIL_CLOSE)
                    if 200 < status < 400:
                        head = self._leading_back(head, exchange)
                    elif exchange is _UNREAD and 0 <= length <= size - end:
                        self.down.write(data[at : end + length])
                        at = end + length
                        self._answered()
                        continue
                    self._reply, at = self._begin_reply(exchange, head, status, length), end
                at = self._carry_reply(self._reply, data, at)
        except Unreadable:
            self.stop_reading()
            self.down.write(data[at:])
        return None

    def flush(self, way: Way) -> None:
        transit, head, outlet = self._request, self._request_head, self.up
        if way == "reply":
            transit, head, outlet = self._reply, self._reply_head, self.down
            if transit and transit.payload is not None and not self.opaque:
                self._apply_to_reply(transit, whole=transit.body.until_close)
        if transit:
            transit.forward(outlet)
        if head.parts:
            outlet.write(head.take())

    def release_collected(self) -> None:
        for transit, outlet in (self._request, self.up), (self._reply, self.down):
            if transit and transit.holding:
                transit.forward(outlet)

    def idle(self) -> bool:
        return self.opaque or not self._pending

    def _begin_request(self, head: bytes, method: bytes, target: bytes, length: int) -> Transit:
        exchange = Exchange(method, target, monotonic())
        exchange.host, holding = header(head, b"host") if self._host else None, self.rules.intercepting
        # A fault may need the body, which this client sends only when told to.
        if holding and not self._pending and (header(head, b"expect") or b"").lower() == b"100-continue":
            exchange.continued = True
            self.down.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._pending.append(exchange)
        payload: list[bytes] | None = [] if self.rules.active or self.tap.reading else None
        return Transit(exchange, head, Body(length), payload, holding, [self._addressed(head)])

    def _addressed(self, head: bytes) -> bytes:
        return framing.with_headers(head, {b"Host": self._host}) if self._host else head

    def _leading_back(self, head: bytes, exchange: Exchange) -> bytes:
        upstream, client = self.connection.shared.upstream, self.up.source
        if self.connection.steered or not client or b"ocation:" not in head.lower():
            return head
        host, port = client.get_extra_info("sockname")[:2]
        named = exchange.host or addresses.join(host, port).encode()
        link = (b"http://" if client.can_write_eof() else b"https://") + named
        return framing.with_location_on_link(
            head, f"http{'s' * bool(upstream.tls)}://{upstream.authority}".encode(), link
        )

    def _carry_request(self, request: Transit, data: bytes, at: int) -> int:
        end = request.take(data, at)
        if request.collected():
            self._apply_to_request(request)
        elif not request.holding:
            request.forward(self.up)
        if request.body.done:
            self._request = None
        return end

    def _apply_to_request(self, request: Transit) -> None:
        payload, request.payload = b"".join(request.payload or ()), None
        message = self._read(request, payload)
        passage = request.exchange.passage = Passage(message, "request", refusable=True)
        if request.holding:
            request.passage = passage
            if request.body.done:
                message.raw = b"".join(request.unsent)
                passage.resend = self._send_copy
                passage.body = framing.decode(request.head, payload) if self.rules.edits(message, "request") else None
            self.rules.apply(passage)
            if passage.refusal:
                return self._refuse(request, passage)
            if passage.edited and passage.body is not None:
                request.unsent = [framing.with_body(request.unsent[0], passage.body)]
            elif self.rules.edits(message, "reply") and message.header(b"accept-encoding") not in (None, b"identity"):
                request.unsent[0] = framing.with_readable_encodings(request.unsent[0])
            for trigger, write in self.rules.triggered("before_write", [message]):
                passage.waits.append(self.connection.fire(trigger, write))
        return request.forward(self.up)

    def _read(self, request: Transit, payload: bytes) -> Message:
        method, found = text(request.exchange.method), _PATH.match(request.exchange.target)
        path = text(found[1] if found else b"") or "/"
        values = {"method": (method,), "path": (path,)}
        message = Message(f"{method} {path}", request.head, values, request.head, write=method not in _READS)
        message.body = framing.decode(request.head, payload) or payload
        self.connection.about = message
        operation = {"method": method, "path": generalise(path, "/")} if self.tap.calls else {}
        query = text(request.exchange.target.partition(b"?")[2])
        write = Write(method, path, query, message) if self.tap.calls else None
        message.only_reads = write is not None and write.only_reads
        self.connection.saw(message, **operation)
        if write and self.tap.calls and message.call and message.call.write:
            message.call.amend(**write.sent(self.tap.calls.digests))
            request.exchange.write = write
        if message.write and self.tap.owner_of:
            self.tap.learn(self.connection.process, method=method, path=generalise(path, "/"))
        return message

    def _refuse(self, request: Transit, passage: Passage) -> None:
        assert passage.refusal
        exchange, request.discarded, request.unsent, request.holding = request.exchange, True, [], False
        if passage.message.call:
            passage.message.call.amend(outcome="injected")
        exchange.closing = request.body.done and framing.asks_to_close(request.head)
        head_only = exchange.method == b"HEAD"
        exchange.answer = framing.refusal(passage.refusal, head_only=head_only, closing=exchange.closing)
        self._answer_refused()

    def _send_copy(self, request: bytes) -> None:
        self.connection.shared.spawn(send_copy(self.connection.shared, request))

    def _begin_reply(self, exchange: Exchange, head: bytes, status: int, length: int) -> Transit:
        if exchange.started:
            exchange.status = status
            self.tap.round_trip(exchange.started)
        reply = Transit(exchange, head, Body(length), None, False, [head])
        kind = (header(head, b"content-type") or b"").lower() if length < 0 else b""
        streams = length == framing.CHUNKED or kind.startswith(b"text/event-stream") or length > MAX_BODY
        if kind.startswith(b"text/event-stream"):
            self.note_unread("event_stream")
        if exchange.passage:
            exchange.passage.report_passed()
            if call := exchange.passage.message.call:
                call.amend(outcome="accepted" if status < 400 else "refused")
            # A fault may close the connection, so the answer to a write is read before the faults have their say.
            wanted = exchange.write or self.rules.edits(exchange.passage.message, "reply")
            if wanted and (framing.could_be_json(head, length) or (exchange.write and not streams)):
                reply.payload, reply.holding = [], True
            else:
                self._apply_to_reply(reply, whole=False)
        return reply

    def _carry_reply(self, reply: Transit, data: bytes, at: int) -> int:
        end = reply.take(data, at)
        if reply.collected():
            self._apply_to_reply(reply, whole=reply.body.done)
        if not reply.holding:
            reply.forward(self.down)
        if reply.body.done:
            self._reply = self.connection.unread = None
            self._answered()
        return end

    def _apply_to_reply(self, reply: Transit, *, whole: bool) -> None:
        assert reply.exchange.passage
        message = reply.exchange.passage.message
        body = framing.decode(reply.head, b"".join(reply.payload or ())) if whole and reply.holding else None
        reply.payload, reply.holding = None, False
        if (write := reply.exchange.write) and message.call and self.tap.calls and reply.exchange.status < 400:
            message.call.amend(**write.answered(self.tap.calls.digests, reply.head, body or b""))
        if not self.rules.intercepting:
            return
        passage = reply.passage = self.rules.apply(
            Passage(message, "reply", body=body, refusable=reply.exchange.status < 400)
        )
        if reply.exchange.status < 400:
            for trigger, made in self.rules.triggered("after_write", [message]):
                passage.waits.append(self.connection.fire(trigger, made))
        if message.call and (passage.lost or passage.refusal or passage.waits):
            message.call.amend(unheard=True)
        if passage.lost:
            reply.discarded = True
            self.connection.fall_silent(passage)
        elif passage.refusal:
            reply.discarded = True
            closing = reply.body.until_close or framing.asks_to_close(reply.head) or reply.head.startswith(b"HTTP/1.0")
            self.down.send(
                framing.refusal(passage.refusal, head_only=reply.exchange.method == b"HEAD", closing=closing), passage
            )
        elif passage.edited and passage.body is not None:
            reply.unsent = [framing.with_body(framing.uncacheable(reply.head), passage.body)]

    def _answered(self) -> None:
        self._pending.popleft()
        if self._pending:
            self._answer_refused()
        else:
            self.connection.about = None
        if self.connection.shared.upstream.tls and self.up.ended and not self._pending:
            self.down.end("close")

    def _answer_refused(self) -> None:
        """Answers keep the order of their requests."""
        while self._pending and self._pending[0].answer:
            exchange = self._pending.popleft()
            self.down.send(exchange.answer, exchange.passage)
            if exchange.closing:
                self.down.end("close")
