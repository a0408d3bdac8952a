"""One JSON-RPC message a line. A relay beside the server brings them here: see `intercept/relay.py`.

Answers name their requests, so one that is lost or late holds up no other.
"""

import asyncio
import math
import re
import time
import uuid
from functools import partial

import orjson

from drillyard.targets.injector.agents import rpc_call
from drillyard.targets.injector.agents.events import Events, parsed
from drillyard.targets.injector.agents.models import remember
from drillyard.targets.injector.agents.rpc_call import RpcCall
from drillyard.targets.injector.protocols import rpc
from drillyard.targets.injector.protocols.tcp.reader import Tcp
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Message, Owner, Passage, Way

_GREETING = re.compile(rb"drillyard-mcp (\d{1,5}) (\w+\n)")
"""The port on which the relay stands for the server, and the password that it wants there."""
_COPY = "drillyard-copy-"


class McpStdio(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._requests, self._replies = Events(lines=True), Events(lines=True)
        self._waiting: dict[str, tuple[Message, float]] = {}
        """By request id, with the time at which it was sent."""
        self._kept_waiting: dict[str, Passage] = {}

    def from_client(self, data: bytes) -> None:
        for line in self._requests.add(data):
            if self.connection.destination is None:
                self._greeted(line)
            elif call := rpc_call.recognise(line, self.connection.shared.annotations):
                self._request(line, call)
            else:
                self.up.write(line)

    def from_server(self, data: bytes) -> None:
        for line in self._replies.add(data):
            answer = parsed(line)
            named = repr(answer.get("id")) if rpc_call.is_rpc(answer) and "method" not in answer else ""
            if waiting := self._waiting.pop(named, None):
                self.tap.round_trip(waiting[1])
                self._answer(line, waiting[0], named)
            elif _COPY not in named:
                self.down.write(line)

    def flush(self, way: Way) -> None:
        lines, outlet = (self._requests, self.up) if way == "request" else (self._replies, self.down)
        if self.connection.destination is None:
            return self.connection.close()
        for rest in lines.rest():
            outlet.write(rest)
        for named in list(self._kept_waiting) if way == "request" else ():
            self._gave_up(named)
        return None

    def release_collected(self) -> None:
        """Frees a client that still waits for a lost answer. A reset would take its server from it for good."""
        waiting, self._kept_waiting = self._kept_waiting, {}
        for call in (passage.message.agent for passage in waiting.values()):
            if isinstance(call, RpcCall):
                self.down.write(call.error() + b"\n")

    def _greeted(self, line: bytes) -> None:
        greeting = _GREETING.fullmatch(line)
        if not greeting or not 0 < int(greeting[1]) < 65536:
            return self.connection.close(reset=True)
        self.connection.destination = self.connection.peer.host, int(greeting[1])
        self.up.write(greeting[2])
        return self.connection.refresh()

    def _request(self, line: bytes, call: RpcCall) -> None:
        self.tap.requests += 1
        message = Message(call.title, line, call.values, body=line, write=not call.only_reads, agent=call)
        self.connection.about = message
        self.connection.saw(message, **(call.operation if call.expects_answer else {}))
        rpc.record_request(self.connection.shared, message, call)
        if call.method == "notifications/cancelled":
            self._gave_up(repr(call.params.get("requestId")))
        resend = partial(self._send_copy, call) if call.expects_answer else None
        passage = self.rules.apply(Passage(message, "request", body=line, resend=resend, refusable=call.expects_answer))
        if passage.refusal or passage.forged:
            if message.call:
                message.call.amend(outcome="injected")
            self.rules.slow_down_answer(passage)
            answer = passage.forged[0].body if passage.forged else call.error()
            return self.down.send(answer + b"\n", passage, may_overtake=True)
        for trigger, write in self.rules.triggered("before_write", [message]):
            passage.waits.append(self.connection.fire(trigger, write))
        if call.expects_answer:
            remember(self._waiting, repr(call.message["id"]), (message, time.monotonic()))
        return self.up.send(_line(passage, line), passage, may_overtake=True, sent=passage.report_passed)

    def _answer(self, line: bytes, message: Message, named: str) -> None:
        assert isinstance(message.agent, RpcCall)
        carried_out = rpc.record_answer(self.connection.shared, message, message.agent, line)
        passage = self.rules.apply(Passage(message, "reply", body=line, refusable=carried_out))
        for trigger, made in self.rules.triggered("after_write", [message]) if carried_out else ():
            passage.waits.append(self.connection.fire(trigger, made))
        if message.call and (passage.lost or passage.refusal or passage.waits or passage.edited):
            message.call.amend(unheard=True)
        if passage.lost:
            remember(self._kept_waiting, named, passage)
            if math.isfinite(passage.reset_after):
                asyncio.get_running_loop().call_later(passage.reset_after, self._reset, passage.lost, named)
        else:
            answer = message.agent.error() + b"\n" if passage.refusal else _line(passage, line)
            self.down.send(answer, passage, may_overtake=True)

    def _reset(self, fault: Owner, named: str) -> None:
        """To the client, its server has died. One that has stopped waiting is spared."""
        if fault.active and named in self._kept_waiting:
            self.connection.close(reset=True)

    def _gave_up(self, named: str) -> None:
        if (passage := self._kept_waiting.pop(named, None)) and passage.message.call:
            passage.message.call.amend(gave_up_at=time.time())

    def _send_copy(self, call: RpcCall, _: bytes) -> None:
        """Under an id of its own, so that the client never hears the second answer."""
        self.up.write(orjson.dumps(call.message | {"id": f"{_COPY}{uuid.uuid4().hex}"}) + b"\n")


def _line(passage: Passage, line: bytes) -> bytes:
    return passage.body + b"\n" if passage.edited and passage.body else line
