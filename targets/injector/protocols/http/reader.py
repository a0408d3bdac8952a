"""HTTP/1.1. With no fault on and nobody watching, it only follows where each message ends."""

import asyncio
from collections import deque
from time import monotonic

from drillyard.spec import addresses
from drillyard.spec.faults import ModelFault
from drillyard.targets.injector.agents.model_call import ModelCall
from drillyard.targets.injector.agents.providers import is_model_path
from drillyard.targets.injector.protocols.http import framing, requests
from drillyard.targets.injector.protocols.http.copy import send_copy
from drillyard.targets.injector.protocols.http.exchange import Exchange, Transit
from drillyard.targets.injector.protocols.http.framing import (
    EVENT_STREAM,
    REQUEST_LINE,
    STATUS_LINE,
    Body,
    Unreadable,
    body_length,
)
from drillyard.targets.injector.protocols.http.http2.reader import Http2
from drillyard.targets.injector.protocols.http.replies import Replies
from drillyard.targets.injector.protocols.http.writes import holds_live_key
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING, Partial, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Passage, Way, header

_FIRST_SETTINGS = b"\4" + bytes(5)
_UNREAD = Exchange()
"""Stands for every request that nobody asked about."""


class Http(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        upstream = connection.shared.upstream
        # A steered client named the upstream itself, and may have signed that name.
        self._host = upstream.authority.encode() if upstream.tls and not connection.steered else None
        self._link_as_host: tuple[bytes, bytes] | None = None
        self._last_host = b"\0"
        self._on_live_key = connection.shared.on_live_key
        self._pending: deque[Exchange] = deque()
        self._request: Transit | None = None
        self._reply: Transit | None = None
        self._request_head, self._reply_head = Partial(), Partial()
        self._replies = Replies(connection)
        self._http2: Http2 | None = None

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            return self._http2.from_client(data) if self._http2 else super().from_client(data)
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
                    asked: object = self.rules.active or tap.reading or tap.timing or self._host
                    if line[1] == b"POST":
                        asked = asked or EVENT_STREAM in head or is_model_path(line[2])
                    if not asked and 0 <= length <= size - end and line[1] not in (b"HEAD", b"CONNECT"):
                        self._pending.append(_UNREAD)
                        self.up.write(self._addressed(head) + data[end : end + length])
                        at = end + length
                        continue
                    self._request, at = self._begin_request(head, line[1], line[2], length), end
                at = self._carry_request(self._request, data, at)
        except Unreadable:
            spoken = recognise(data[at:])
            if spoken == "http2" and not (self._pending or self.connection.shared.upstream.tls):
                return self._switch_to_http2().from_client(data[at:])
            self.stop_reading(spoken)
            self.up.write(data[at:])
        return None

    def from_server(self, data: bytes) -> None:
        if self.opaque:
            return self._http2.from_server(data) if self._http2 else super().from_server(data)
        if self._reply_head.parts:
            data = self._reply_head.add(data)
        at, size, pending = 0, len(data), self._pending
        if not pending and data[3:9] == _FIRST_SETTINGS and not self.connection.shared.upstream.tls:
            return self._switch_to_http2().from_server(data)
        try:
            if self._reply and len(pending) == 1 and self._replies.hurry(self._reply, data):
                return None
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
            if transit and not self.opaque:
                self._replies.upstream_ended(transit)
        if transit:
            transit.forward(outlet)
        if head.parts:
            outlet.write(head.take())

    def release_collected(self) -> None:
        if self._request and self._request.holding and not self._request.of_a_model:
            self._request.forward(self.up)
        if self._reply and self._reply.holding:
            self._reply.forward(self.down)

    def idle(self) -> bool:
        return self.opaque or not self._pending

    def _switch_to_http2(self) -> Http2:
        """For peers that know beforehand that they both speak it. Either may speak first."""
        self.opaque = True
        self.connection.reader = self._http2 = Http2(self.connection)
        if self._request_head.parts:
            self._http2.from_client(self._request_head.take())
        return self._http2

    def _begin_request(self, head: bytes, method: bytes, target: bytes, length: int) -> Transit:
        exchange = Exchange(method, target, monotonic())
        exchange.host = header(head, b"host")
        agents = method == b"POST" and _may_be_an_agents(head, target)
        to_model = agents and is_model_path(target) is not None
        # A recording or a cap may answer a call to a model, so the provider must not hear of it too early.
        holding = self.rules.intercepting or (agents and self.tap.agent_calls is not None)
        # A fault may need the body, which this client sends only when told to.
        if holding and not self._pending and (header(head, b"expect") or b"").lower() == b"100-continue":
            exchange.continued = True
            self.down.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._pending.append(exchange)
        payload: list[bytes] | None = [] if self.rules.active or self.tap.reading or agents else None
        return Transit(exchange, head, Body(length), payload, holding, [self._addressed(head)], of_a_model=to_model)

    def _addressed(self, head: bytes) -> bytes:
        """A server needs its own name as `Host`. One that the client chose, signed or repeats in `Origin` stays."""
        if self._host:
            return framing.with_headers(head, {b"Host": self._host})
        if self._last_host not in head:
            host, link = header(head, b"host") or b"", b":%d" % self.connection.peer.local_port
            self._last_host = b"ost: %b\r\n" % host
            self._link_as_host = None
            if host.endswith(link) and not self.connection.steered:
                self._link_as_host = b" %b\r\n" % host, b" %b\r\n" % self.connection.shared.upstream.authority.encode()
        if self._link_as_host is None or b"SignedHeaders" in head or b"rigin: " in head:
            return head
        return head.replace(*self._link_as_host, 1)

    def _leading_back(self, head: bytes, exchange: Exchange) -> bytes:
        upstream, client = self.connection.shared.upstream, self.up.source
        if self.connection.steered or not client or b"ocation:" not in head.lower():
            return head
        host, port = client.get_extra_info("sockname")[:2]
        named = exchange.host or addresses.join(host, port).encode()
        link = (b"http://" if client.can_write_eof() else b"https://") + named
        return framing.with_location_on_link(head, upstream.url.encode(), link)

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
        message = requests.read(self.connection, request, payload)
        passage = request.exchange.passage = Passage(message, "request", refusable=True)
        if request.holding:
            request.passage = passage
            if request.body.done:
                message.raw = b"".join(request.unsent)
                passage.resend = self._send_copy
                passage.body = framing.decode(request.head, payload) if self.rules.editors(message, "request") else None
            self.rules.apply(passage)
            if passage.refusal or passage.forged:
                return self._refuse(request, passage)
            if message.header(b"accept-encoding") not in (None, b"identity"):
                if message.agent:
                    request.unsent[0] = framing.with_headers(request.unsent[0], {b"Accept-Encoding": b"identity"})
                elif self.rules.editors(message, "reply"):
                    request.unsent[0] = framing.with_readable_encodings(request.unsent[0])
            if passage.edited and passage.body is not None:
                request.unsent = [framing.with_body(request.unsent[0], passage.body)]
            for trigger, write in self.rules.triggered("before_write", [message]):
                passage.waits.append(self.connection.fire(trigger, write))
            if isinstance(message.agent, ModelCall) and len(self._pending) == 1:
                self._stand_in(request, passage, message.agent)
        return request.forward(self.up)

    def _stand_in(self, request: Transit, passage: Passage, call: ModelCall) -> None:
        """Such a reply enters where the upstream's would, so that every fault can still act on it."""
        editors = self.rules.editors(passage.message, "reply")
        coming = [fault.spec.does for fault in editors if isinstance(fault.spec, ModelFault)]
        if reply := call.stand_in(coming, ours=bool(passage.message.job) or self.connection.steered):
            request.discarded, loop, data = True, asyncio.get_running_loop(), framing.rendered(reply)

            def arrive() -> None:
                loop.call_soon(self.from_server, data)

            self.up.send(b"", passage, sent=arrive)

    def _refuse(self, request: Transit, passage: Passage) -> None:
        exchange, request.discarded, request.unsent, request.holding = request.exchange, True, [], False
        if passage.message.call:
            passage.message.call.amend(outcome="injected")
        if isinstance(passage.message.agent, ModelCall):
            passage.message.agent.refused()
        exchange.refused, exchange.closing = True, request.body.done and framing.asks_to_close(request.head)
        self._answer_refused()

    def _send_copy(self, request: bytes) -> None:
        self.connection.shared.spawn(send_copy(self.connection.shared, request))

    def _begin_reply(self, exchange: Exchange, head: bytes, status: int, length: int) -> Transit:
        if exchange.started:
            exchange.status = status
            self.tap.round_trip(exchange.started)
        if length < 0 and framing.content_type(head) == EVENT_STREAM:
            self.note_unread("event_stream")
        return self._replies.begin(exchange, head, length)

    def _carry_reply(self, reply: Transit, data: bytes, at: int) -> int:
        end = self._replies.carry(reply, data, at)
        if reply.body.done:
            self._reply = self.connection.unread = None
            self._answered()
        return end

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
        while self._pending and self._pending[0].refused:
            exchange = self._pending.popleft()
            assert exchange.passage
            self.rules.slow_down_answer(exchange.passage)
            self._replies.answer(exchange.passage, head_only=exchange.method == b"HEAD", closing=exchange.closing)


def _may_be_an_agents(head: bytes, target: bytes) -> bool:
    """Every POST of MCP accepts an event stream."""
    return EVENT_STREAM in head or is_model_path(target) is not None
