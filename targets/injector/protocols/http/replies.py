"""Carries an HTTP reply: as its bytes come, whole once it is complete, or one event at a time."""

import asyncio

from drillyard.spec.faults import ModelFault
from drillyard.targets.injector.agents.events import Events, parsed
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.agents.model_call import ModelCall
from drillyard.targets.injector.agents.rpc_call import RpcCall
from drillyard.targets.injector.protocols import rpc
from drillyard.targets.injector.protocols.http import framing
from drillyard.targets.injector.protocols.http.exchange import Exchange, Transit
from drillyard.targets.injector.protocols.http.framing import EVENT_STREAM, Body
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage

_LINES_OF_JSON = (b"application/x-ndjson", b"application/jsonl", b"application/x-jsonlines")
_MOST_UNREAD = 4096
_ENDS_WITHIN = 2.0
"""A JSON reply of unknown length that takes longer may never end, and is passed on as it comes."""


class Replies:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._down = connection, connection.down
        self._shared, self._rules = connection.shared, connection.shared.rules

    def begin(self, exchange: Exchange, head: bytes, length: int) -> Transit:
        reply = Transit(exchange, head, Body(length), None, False, [head])
        if exchange.passage is None:
            return reply
        message, kind = exchange.passage.message, framing.content_type(head)
        agent, went_well = message.agent, exchange.status < 300
        exchange.passage.report_passed()
        editors = self._rules.editors(message, "reply")
        answers_rpc = isinstance(agent, RpcCall) and agent.expects_answer and went_well
        if message.call and not answers_rpc:
            message.call.amend(outcome="accepted" if exchange.status < 400 else "refused")
        if isinstance(agent, ModelCall):
            reply.of_a_model = True
            agent.begin_reply(exchange.status, kind, under_fault=bool(editors))
        in_events = kind in (EVENT_STREAM, *_LINES_OF_JSON) and not framing.is_compressed(head) and length != 0
        streams = length == framing.CHUNKED or kind == EVENT_STREAM or length > MAX_BODY
        if went_well and any(isinstance(fault.spec, ModelFault) for fault in editors):
            reply.payload, reply.holding = [], True
        elif in_events and answers_rpc:
            self._by_event(reply, lines=kind != EVENT_STREAM)
            reply.awaits_answer, reply.holding = True, self._rules.intercepting
        elif in_events and editors:
            self._by_event(reply, lines=kind != EVENT_STREAM)
            self._decide(reply, None)
        # A fault may close the connection, so the answer to a write is read before the faults have their say.
        elif (
            (answers_rpc and kind != EVENT_STREAM)
            or (exchange.write and not streams)
            or ((exchange.write or editors) and framing.could_be_json(kind, length))
        ):
            reply.payload, reply.holding = [], True
            if length < 0 and not agent:
                asyncio.get_running_loop().call_later(_ENDS_WITHIN, self.let_go, reply)
        else:
            self._decide(reply, None)
        return reply

    def hurry(self, reply: Transit, data: bytes) -> bool:
        """Passes on part of a model's stream in the fewest steps, and reads it later. False if it must be carried."""
        # A chunk that ends with an event cannot be the end of the body.
        if not (reply.measured_only and data.endswith(b"\n\n\r\n")) or reply.measured_only.api.says_last in data:
            return False
        self._down.write(data)
        reply.passed_unread += data
        if len(reply.passed_unread) > _MOST_UNREAD:
            self._catch_up(reply)
        return True

    def _catch_up(self, reply: Transit) -> None:
        if reply.passed_unread and reply.measured_only:
            payload: list[bytes] = []
            data, reply.passed_unread = reply.passed_unread, b""
            reply.body.take(data, 0, payload)
            reply.measured_only.add_to_reply(b"".join(payload), last=False)

    def carry(self, reply: Transit, data: bytes, at: int) -> int:
        self._catch_up(reply)
        end = reply.take(data, at)
        if reply.events:
            self._pass_events(reply, reply.latest, last=reply.body.done)
        if not reply.holding:
            reply.forward(self._down)
        self._measure(reply, last=reply.body.done)
        if reply.collected():
            self._decide_on_collected(reply, whole=reply.body.done)
        elif reply.payload and reply.latest.endswith(b"\n"):
            self._go_by_line_if_it_streams(reply)
        if (
            reply.of_a_model
            and reply.body.chunked
            and not (reply.holding or reply.events or reply.passage or reply.discarded)
        ):
            reply.measured_only = agent if isinstance(agent := _request(reply).agent, ModelCall) else None
        return end

    def upstream_ended(self, reply: Transit) -> None:
        reply.latest = b""
        if reply.events:
            self._pass_events(reply, b"", last=reply.body.until_close)
        self._measure(reply, last=reply.body.until_close)
        if reply.payload is not None:
            self._decide_on_collected(reply, whole=reply.body.until_close)

    def let_go(self, reply: Transit) -> None:
        if reply.payload is not None:
            self._decide_on_collected(reply, whole=False)

    def answer(self, passage: Passage, *, head_only: bool, closing: bool) -> None:
        """With what a fault put in place of the upstream's reply."""
        forged: Forged
        if passage.forged:
            forged, owner = passage.forged
        else:
            assert passage.refusal
            forged, owner = framing.refusal(passage.refusal), None
        self._down.send(framing.rendered(forged, head_only=head_only, closing=closing), passage)
        if forged.ending in ("stall", "silence"):
            self._connection.fall_silent(Passage(passage.message, "reply", lost=owner))
            if forged.keep_alive:
                self._shared.spawn(self._connection.keep_alive(framing.chunk(forged.keep_alive)))
        elif closing or forged.ending == "cut":
            self._down.end("close")

    def _measure(self, reply: Transit, *, last: bool) -> None:
        if reply.of_a_model and isinstance(agent := _request(reply).agent, ModelCall):
            agent.add_to_reply(reply.latest, last=last)

    def _decide_on_collected(self, reply: Transit, *, whole: bool) -> None:
        body = framing.decode(reply.head, b"".join(reply.payload or ())) if whole else None
        if (edited := self._decide(reply, body)) is not None and reply.unsent[:1] == [reply.head]:
            reply.unsent = [framing.with_body(framing.uncacheable(reply.head), edited)]
        reply.forward(self._down)

    def _decide(self, reply: Transit, body: bytes | None) -> bytes | None:
        """Records the answer, and lets the faults have their say. Returns the body if they changed it."""
        message, exchange, unsent = _request(reply), reply.exchange, reply.unsent[:1] == [reply.head]
        carried_out, reply.payload, reply.holding = exchange.status < 400, None, False
        if isinstance(message.agent, RpcCall) and message.agent.expects_answer and exchange.status < 300:
            carried_out = rpc.record_answer(self._shared, message, message.agent, body or b"")
        elif carried_out and exchange.write and message.call and (calls := self._shared.tap.calls):
            message.call.amend(**exchange.write.answered(calls.digests, self._shared.models, reply.head, body or b""))
        if not self._rules.intercepting:
            return None
        passage = Passage(
            message, "reply", body=body if unsent or reply.events else None, refusable=carried_out and unsent
        )
        reply.passage = self._rules.apply(passage)
        for trigger, made in self._rules.triggered("after_write", [message]) if carried_out else ():
            passage.waits.append(self._connection.fire(trigger, made))
        spoiled = passage.edited and isinstance(message.agent, RpcCall)
        if message.call and (passage.lost or passage.refusal or passage.waits or spoiled):
            message.call.amend(unheard=True)
        if passage.lost:
            reply.discarded = True
            self._connection.fall_silent(passage)
        elif passage.refusal or passage.forged:
            reply.discarded = True
            closing = reply.body.until_close or framing.asks_to_close(reply.head) or reply.head.startswith(b"HTTP/1.0")
            self.answer(passage, head_only=exchange.method == b"HEAD", closing=closing)
        return passage.body if passage.edited else None

    def _go_by_line_if_it_streams(self, reply: Transit) -> None:
        """Servers such as Kubernetes send one JSON value a line without end, and call that `application/json`."""
        message, so_far = _request(reply), reply.payload or []
        if len(so_far) > 2 or message.agent or reply.exchange.write or reply.unsent[:1] != [reply.head]:
            return
        payload = b"".join(so_far)
        if isinstance(parsed(payload.partition(b"\n")[0]), dict):
            self._by_event(reply, lines=True)
            self._decide(reply, None)
            self._pass_events(reply, payload, last=False)
            reply.forward(self._down)

    def _by_event(self, reply: Transit, *, lines: bool) -> None:
        if self._rules.editors(_request(reply), "reply"):
            reply.head = framing.uncacheable(reply.head)
        if not reply.body.until_close:
            reply.head = framing.with_headers(reply.head, {b"Content-Length": None, b"Transfer-Encoding": b"chunked"})
        reply.events, reply.unsent = Events(lines=lines), [reply.head]

    def _pass_events(self, reply: Transit, data: bytes, *, last: bool) -> None:
        assert reply.events
        for event in reply.events.add(data) + (reply.events.rest() if last else []):
            if (edited := self._edited(reply, event, reply.events.data_of(event))) is not None:
                event = reply.events.with_data(event, edited)
            reply.unsent.append(event if reply.body.until_close else framing.chunk(event))
        if last:
            reply.holding = False
            reply.unsent += [] if reply.body.until_close else [framing.chunk(b"")]

    def _edited(self, reply: Transit, event: bytes, data: bytes) -> bytes | None:
        message = _request(reply)
        if reply.awaits_answer and isinstance(message.agent, RpcCall):
            if message.agent.is_answered_by(parsed(data)):
                reply.awaits_answer = False
                return self._decide(reply, data)
            # The server may wait for the client's answer to this event, or may be showing that it is alive.
            reply.holding = reply.holding and not data and not event.startswith(b":")
            return None
        passage = Passage(message, "reply", body=data)
        for fault in self._rules.editors(message, "reply") if data else ():
            if fault.spec.outcome == "edit":
                fault.apply(passage, message)
        return passage.body if passage.edited else None


def _request(reply: Transit) -> Message:
    assert reply.exchange.passage
    return reply.exchange.passage.message
