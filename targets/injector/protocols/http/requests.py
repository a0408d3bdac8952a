"""What an HTTP request is, to the faults that select it and to the record of its call."""

import re
from urllib.parse import unquote

from drillyard.targets.injector.agents import model_call, rpc_call
from drillyard.targets.injector.agents.model_call import ModelCall
from drillyard.targets.injector.protocols import rpc
from drillyard.targets.injector.protocols.http import framing
from drillyard.targets.injector.protocols.http.exchange import Transit
from drillyard.targets.injector.protocols.http.writes import Write, idempotency_key
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import Message, text
from drillyard.targets.injector.proxy.patterns import generalise

_READS = ("GET", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_PATH = re.compile(rb"(?:[a-z]+://[^/?#]*)?([^?#]*)")


def read(connection: Connection, request: Transit, payload: bytes) -> Message:
    shared, exchange = connection.shared, request.exchange
    method, found = text(exchange.method), _PATH.match(exchange.target)
    path, query = text(found[1] if found else b"") or "/", text(exchange.target.partition(b"?")[2])
    values = {"method": [method], "path": [path, unquote(path)]}
    message = connection.about = Message(
        f"{method} {path}", request.head, values, request.head, write=method not in _READS
    )
    message.body = framing.decode(request.head, payload) or payload
    if request.of_a_model:
        message.agent = model_call.recognise(f"{path}?{query}", message.body, shared.models, shared.upstream.url)
    if method == "POST" and not message.agent:
        message.agent = rpc_call.recognise(message.body, shared.annotations)
    if message.agent:
        values |= message.agent.values
        _record_agent_call(connection, message, path)
    else:
        request.of_a_model = False
        exchange.write = _record(connection, message, method, path, query)
    if message.write and shared.tap.owner_of:
        shared.tap.learn(connection.process, method=method, path=generalise(path, "/"))
    return message


def _record_agent_call(connection: Connection, message: Message, path: str) -> None:
    agent = message.agent
    assert agent
    message.only_reads = agent.only_reads
    if isinstance(agent, ModelCall):
        message.on = agent.title
        connection.saw(message, **agent.operation)
        if message.call:
            agent.report_to(message.call.amend, message.job)
        return
    message.on, message.write = agent.title if agent.tool else f"{message.on} {agent.title}", not agent.only_reads
    # Several agents of A2A may share a host.
    where = {} if agent.tool else {"path": generalise(path, "/")}
    connection.saw(message, **(where | agent.operation if agent.method else {}))
    rpc.record_request(connection.shared, message, agent, idempotency_key(message))


def _record(connection: Connection, message: Message, method: str, path: str, query: str) -> Write | None:
    """Returns the write whose answer is to be recorded too."""
    calls = connection.shared.tap.calls
    # MCP opens its stream for the server's messages with a GET, and ends its session with a DELETE.
    if not calls or (method != "POST" and message.header(b"mcp-session-id")):
        connection.saw(message)
        return None
    write = Write(method, path, query, message)
    message.only_reads = write.only_reads
    connection.saw(message, method=method, path=generalise(path, "/"))
    if not (message.call and message.call.write):
        return None
    message.call.amend(**write.sent(calls.digests))
    return write
