"""One JSON-RPC request: a call of an MCP tool, another call of MCP, a call of A2A, or any other."""

import glob
import re
from collections.abc import Iterator
from typing import Any, TypeGuard

import orjson

from drillyard.spec.faults.agent import ToolFault
from drillyard.targets.injector.agents.events import parsed
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.agents.models import remember
from drillyard.targets.injector.agents.providers import unless_malformed
from drillyard.targets.injector.agents.providers.base import Document

Annotations = dict[str, Document]
"""What a server said about each of its tools, by name."""
ID_IN_TEXT = "named_id"
"""Stands for the name of a field, where a tool's result is plain text."""
_LONGEST_NAME = 200
_OVERSIZED_BYTES = 1 << 20
_INTERNAL_ERROR = -32603
_MCP_READS = (
    r"initialize|ping|server/discover|notifications/.*|completion/complete|logging/setLevel|subscriptions/listen"
    r"|resources/(?:un)?subscribe|tasks/result|[\w/]+/(?:list|read|get)"
)
_A2A_READS = (
    r"(?:Get|List|SubscribeTo)(?:Task\w*|ExtendedAgentCard)|tasks/resubscribe|agent/getAuthenticatedExtendedCard"
)
_ONLY_READS = re.compile(f"{_MCP_READS}|{_A2A_READS}")
_A2A_MESSAGES = ("SendMessage", "SendStreamingMessage", "message/send", "message/stream")
_LOOKS_LIKE_AN_ID = re.compile(
    r"(?<![\w-])(?!(?i:req|request|trace|span)[_-])"
    r"(?:[A-Za-z]{1,12}[_-](?=[A-Za-z]*\d)[A-Za-z0-9]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?![\w-])"
)


def recognise(body: bytes, annotations: Annotations) -> "RpcCall | None":
    message = parsed(body) if b'"jsonrpc"' in body else None
    return RpcCall(message, annotations) if is_rpc(message) else None


def is_rpc(message: Any) -> TypeGuard[Document]:
    return isinstance(message, dict) and message.get("jsonrpc") == "2.0"


class RpcCall:
    def __init__(self, message: Document, annotations: Annotations) -> None:
        self.message, self._annotations = message, annotations
        self.method = str(message.get("method", ""))[:_LONGEST_NAME]
        """Empty for the client's answer to a request of the server."""
        self.params: Document = params if isinstance(params := message.get("params"), dict) else {}
        self.tool = str(self.params.get("name", ""))[:_LONGEST_NAME] if self.method == "tools/call" else ""
        self.expects_answer = bool(self.method) and "id" in message
        hints = annotations.get(self.tool, {})
        self.only_reads = (
            not self.method or bool(_ONLY_READS.fullmatch(self.method)) or hints.get("readOnlyHint") is True
        )
        self.idempotent = hints.get("idempotentHint") is True

    @property
    def values(self) -> dict[str, list[str]]:
        return {"rpc": [self.method], "tool": [self.tool] if self.tool else []}

    @property
    def operation(self) -> dict[str, str]:
        return {"tool": glob.escape(self.tool)} if self.tool else {"rpc": glob.escape(self.method)}

    @property
    def title(self) -> str:
        return f"tool {self.tool}" if self.tool else self.method or "an answer to the server"

    @property
    def arguments(self) -> Any:
        """All that tells this call from another of its kind. Its request id and its `_meta` do not."""
        if self.tool:
            return self.params.get("arguments")
        return {name: it for name, it in self.params.items() if name != "_meta"} or self.message.get("params")

    def is_answered_by(self, message: Any) -> bool:
        return is_rpc(message) and "method" not in message

    def take_answer(self, answer: Document) -> str:
        """Returns the call's outcome."""
        result = answer["result"] if isinstance(answer.get("result"), dict) else {}
        with unless_malformed:
            for tool in result["tools"] if self.method == "tools/list" else ():
                remember(self._annotations, tool["name"], dict(tool.get("annotations") or {}))
        if answer.get("error") or result.get("isError") is True:
            return "refused"
        # The server asks for more, and the client is meant to send the call again.
        return "uncommitted" if result.get("resultType") == "input_required" else "accepted"

    def what_it_made(self, answer: Document) -> Any:
        """The part of the answer in which a resource may be named."""
        with unless_malformed:
            result = answer["result"]
            if self.method in _A2A_MESSAGES:
                task = result.get("task") or (result if result.get("kind") == "task" else {})
                return {"id": task.get("id")}
            if self.tool:
                said = [*_of_text(result, orjson.dumps(self.params).decode())]
                structured = result.get("structuredContent") or {}
                return said if not structured or isinstance(structured.get("result"), str) else structured
        return {"result": answer.get("result")}

    def error(self, message: str = "Internal error") -> bytes:
        error = {"code": _INTERNAL_ERROR, "message": message}
        return orjson.dumps({"jsonrpc": "2.0", "id": self.message.get("id"), "error": error})

    def forge(self, fault: ToolFault, real: bytes | None) -> Forged | None:
        """`real` is the server's answer, if the tool has run. None if the fault cannot be done to that answer."""
        answer = parsed(real) if real else None
        if not self.expects_answer or (answer is not None and self.take_answer(answer) != "accepted"):
            return None
        if fault.does == "protocol_error":
            return Forged(self.error())
        with unless_malformed:
            result = self._result(fault, answer["result"] if answer else None)
            return Forged(orjson.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result}))
        return None

    def _result(self, fault: ToolFault, real: Any) -> Document:
        # From the protocol's version 2026-07-28, each request names that version, and each result its type.
        newer = any("protocolVersion" in name for name in self.params.get("_meta") or ())
        kind = {"resultType": "complete"} if newer else {}
        match fault.does:
            case "error":
                text = f"Error executing tool {self.tool}: the service is unavailable"
                return kind | {"content": [{"type": "text", "text": text}], "isError": True}
            case "empty":
                return {name: it for name, it in real.items() if name != "structuredContent"} | {"content": []}
            case "garbled":
                texts = [it["text"] for it in real["content"] if it["type"] == "text"] or ["result"]
                structured = {name: _garbled(it) for name, it in real.items() if name == "structuredContent"}
                return dict(real | structured | {"content": [{"type": "text", "text": _garbled(it)} for it in texts]})
        filler = "row of filler text\n"
        more = {"type": "text", "text": filler * (_OVERSIZED_BYTES // len(filler))}
        return dict(real | {"content": [*real["content"], more]})


def _of_text(result: Document, asked: str) -> Iterator[Any]:
    for text in (block["text"] for block in result.get("content", ()) if block["type"] == "text"):
        document = parsed(text.encode())
        if isinstance(document, dict | list):
            yield document
        else:
            yield from ({ID_IN_TEXT: word} for word in _LOOKS_LIKE_AN_ID.findall(text) if word not in asked)


def _garbled(value: Any) -> Any:
    """Keeps the shape, so that it still fits the tool's schema."""
    if isinstance(value, dict):
        return {name: _garbled(it) for name, it in value.items()}
    if isinstance(value, list):
        return list(map(_garbled, value))
    return value[: len(value) // 2] + "\ufffd" * 3 if isinstance(value, str) else value
