"""One request and its reply, and what the faults make of them."""

import asyncio
import time

from drillyard.spec.faults import Error
from drillyard.targets.injector.protocols import calls
from drillyard.targets.injector.protocols.http import framing
from drillyard.targets.injector.protocols.http.http2 import grpc
from drillyard.targets.injector.protocols.http.http2.call import Call, is_grpc
from drillyard.targets.injector.protocols.http.http2.end import (
    CANCEL,
    INTERNAL_ERROR,
    NO_ERROR,
    STREAM_WINDOW,
    End,
    Headers,
    Leg,
    Part,
)
from drillyard.targets.injector.protocols.http.http2.flow import Flow
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Passage, Wait

_MOST_COLLECTED = STREAM_WINDOW // 2
_REST_COMES_WITHIN = 0.25
"""A side of a streaming call may send its headers, and then wait for the other side."""
_GRPC_REPLY: Headers = [(b":status", b"200"), (b"content-type", b"application/grpc")]


class _Deaf:
    """Takes the reply to a copy."""

    leg: Leg

    def receive(self, part: Part, last: bool) -> None:
        if isinstance(part, bytes):
            self.leg.consumed(len(part))


class Stream:
    def __init__(self, connection: Connection, client: End, server: End, number: int) -> None:
        self._connection, self._rules, self._tap = connection, connection.shared.rules, connection.shared.tap
        self.request = Flow(connection, "request", self._from_client, self._cut)
        self.reply = Flow(connection, "reply", self._from_server, self._cut)
        self.client = self.reply.to = Leg(client, self.request, number)
        self.server = self.request.to = Leg(server, self.reply)
        self.client.source, self.server.source = self.server, self.client
        self._headers: Headers = []
        self._reply_headers: Headers = []
        self._body: bytearray | None = None
        """Of the request and then of the reply, while it is collected."""
        self._call: Call | None = None
        self._passage: Passage | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._started = 0.0
        self._grpc = self._kept_waiting = False

    def let_go(self) -> None:
        """Stops waiting for the rest of what is collected."""
        if self._body is None:
            return
        if self._call is None:
            self._decide_on_request(whole=False)
        elif self._grpc:
            # Its first message is still the answer that faults act on.
            held, self.reply.held = self.reply.held, None if self.reply.held is None else []
            for part, last in held or ():
                self.reply.send(part, last) if isinstance(part, list) else self.reply.take(part, last)
        else:
            self._decide_on_reply([])

    def caller_left(self) -> None:
        if self._kept_waiting and self._call and self._call.message.call:
            self._call.message.call.amend(gave_up_at=time.time())
        self._kept_waiting = False
        self.reply.discard()

    def _from_client(self, part: Part, last: bool) -> None:
        if isinstance(part, int):
            self.caller_left()
            if self._call is None and self._body is not None:
                self._decide_on_request(whole=False)
            return self.server.send(part or CANCEL, True) if self.request.discarded else self.request.take(part, True)
        if not self._headers and isinstance(part, list):
            self._headers, self._started = part, time.monotonic() if self._tap.timing else 0.0
            if self._rules.active or self._tap.reading:
                self._collect(self.request)
        self.request.take(part, last)
        if self._call is None and self._body is not None and self._is_enough(part, last):
            self._decide_on_request(whole=last or self._grpc)
        return None

    def _from_server(self, part: Part, last: bool) -> None:
        if isinstance(part, int):
            self._stop_collecting()
            self.request.discard()
            self.reply.release()
            return self.reply.take(part, True)
        if not self._reply_headers and isinstance(part, list) and not (part and part[0][1].startswith(b"1")):
            self._begin_reply(part)
        self.reply.take(part, last)
        if self._reply_headers and self._body is not None and self._is_enough(part, last):
            self._decide_on_reply(part if isinstance(part, list) else [])
        return None

    def _collect(self, flow: Flow) -> None:
        self._body, self._grpc = bytearray(), is_grpc(self._headers)
        if self._rules.intercepting:
            flow.held = []
            self._timer = asyncio.get_running_loop().call_later(_REST_COMES_WITHIN, self.let_go)

    def _is_enough(self, part: Part, last: bool) -> bool:
        assert self._body is not None
        if isinstance(part, bytes):
            self._body += part
        return last or len(self._body) > _MOST_COLLECTED or (self._grpc and grpc.has_a_message(self._body))

    def _stop_collecting(self) -> bytes:
        if self._timer:
            self._timer.cancel()
        body, self._body, self._timer = self._body or b"", None, None
        return bytes(body)

    def _decide_on_request(self, *, whole: bool) -> None:
        body = self._stop_collecting()
        self._call = Call(self._connection, self._headers, body)
        if self.request.held is None:
            return
        passage = self._passage = Passage(self._call.message, "request", refusable=True)
        if whole and len(body) <= _MOST_COLLECTED:
            passage.resend = lambda _: self._send_copy(body)
        calls.offer_request(self._connection, passage)
        if passage.refusal:
            self._rules.slow_down_answer(passage)
            self._refuse(passage, passage.refusal)
        elif passage.lost:
            self.request.discard()
            self._fall_silent(passage)
        else:
            self.request.obey(passage)
            self.request.release()

    def _begin_reply(self, headers: Headers) -> None:
        self._reply_headers = headers
        if self._body is not None:
            self._decide_on_request(whole=False)
        elif self._call is None and (self._rules.active or self._tap.reading):
            # A worker may have been polling since before anyone watched.
            method = dict(self._headers).get(b":path", b"")[1:].decode("latin-1")
            self._call = Call(self._connection, self._headers, b"") if grpc.polls_for_a_task(method) else None
        if self._started and not (self._call and self._call.polls):
            self._tap.round_trip(self._started)
        if self._passage:
            self._passage.report_passed()
        if self._call and not self.reply.discarded:
            self._collect(self.reply)

    def _decide_on_reply(self, trailers: Headers) -> None:
        assert self._call
        body, message = self._stop_collecting(), self._call.message
        if self._grpc:
            status = dict(trailers).get(b"grpc-status", b"0" if body else b"")
            carried_out = status == b"0"
        else:
            carried_out = dict(self._reply_headers).get(b":status", b"") < b"400"
        self._call.answered(self._reply_headers, body, carried_out=carried_out)
        if self.reply.held is None:
            return
        passage = Passage(message, "reply", refusable=carried_out)
        calls.offer_answer(self._connection, passage, [message] * carried_out)
        if passage.lost:
            self._fall_silent(passage)
        elif passage.refusal:
            self._refuse(passage, passage.refusal)
        else:
            self.reply.obey(passage)
            self.reply.release()

    def _refuse(self, passage: Passage, error: Error) -> None:
        self._abandon()
        self.reply.obey(passage)
        if self._grpc:
            code = error.code or ("RESOURCE_EXHAUSTED" if error.above else "UNAVAILABLE")
            self._fail(grpc.failure(code, "error injected by Drillyard", error.retry_after))
            return
        forged = framing.refusal(error)
        named = {":status": forged.status, "content-type": forged.content_type, "cache-control": "no-store"}
        named |= {name.lower(): value for name, value in forged.headers.items()}
        bodiless = (b":method", b"HEAD") in self._headers
        self.reply.send([(name.encode(), str(value).encode()) for name, value in named.items()], bodiless)
        if not bodiless:
            self.reply.send(forged.body, True)
        self.reply.send(NO_ERROR, True)

    def _fail(self, trailers: Headers) -> None:
        self.reply.send(trailers if self.client.has_headers else _GRPC_REPLY + trailers, True)
        self.reply.send(NO_ERROR, True)

    def _fall_silent(self, lost: Passage) -> None:
        assert lost.lost
        self._kept_waiting = True
        self.reply.discard()
        self.reply.obey(Passage(lost.message, "reply", waits=[Wait(lost.lost, lost.reset_after, fatal=True)]))
        self.reply.send(CANCEL, True)

    def _cut(self) -> None:
        """As a proxy whose own connection broke tells its client."""
        self._abandon()
        if self._grpc and not self.client.waiting:
            self._fail(grpc.failure("UNAVAILABLE", "connection reset (injected by Drillyard)"))
        else:
            self.client.send(INTERNAL_ERROR, True)

    def _abandon(self) -> None:
        self._stop_collecting()
        self.request.discard()
        self.reply.discard()
        self.server.send(CANCEL, True)

    def _send_copy(self, body: bytes) -> None:
        deaf = _Deaf()
        deaf.leg = Leg(self.server.end, deaf)
        deaf.leg.send(self._headers, False)
        deaf.leg.send(body, True)
