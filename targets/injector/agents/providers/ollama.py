"""Ollama's own API, for chat and for a single prompt."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from drillyard.spec.faults.agent import ModelError
from drillyard.targets.injector.agents.providers.base import (
    REFUSAL,
    Api,
    Content,
    Document,
    Said,
    Stream,
    ToolCall,
    ToolResult,
    Usage,
    as_json,
    pieces,
)

_ERRORS: dict[ModelError, tuple[int, str]] = {
    "rate_limit": (429, "too many requests"),
    "overloaded": (503, "server busy, please try again.  maximum pending requests exceeded"),
    "server_error": (500, "model runner has unexpectedly stopped"),
    "context_length": (400, "the input length exceeds the context length"),
}


def _line(data: Document) -> bytes:
    return orjson.dumps(data) + b"\n"


class Ollama(Api):
    path_ends = "/api/(?:chat|generate)"
    says_last = b"done_reason"
    stream_type = "application/x-ndjson"
    has_list_prices = False

    def __init__(self, target: str, request: Document) -> None:
        super().__init__(target, request)
        self.streams = request.get("stream") is not False
        self._chat = "/api/chat" in target
        if not request.keys() >= {"model", "messages" if self._chat else "prompt"}:
            raise ValueError("it is not a call to a model")

    def conversation(self) -> Iterator[Said]:
        for message in self.request["messages"] if self._chat else ():
            if message["role"] == "assistant":
                yield _calls(message)
            elif message["role"] == "tool":
                yield ToolResult(message.get("tool_call_id") or "", message.get("tool_name") or "")

    def fold(self, reply: Document, data: Any) -> bool:
        old, new = self._said(reply), self._said(data)
        joined = {
            name: old[name] + new[name]
            for name in old.keys() & new.keys()
            if name in ("content", "response", "thinking", "tool_calls")
        }
        reply |= data | ({"message": old | new | joined} if self._chat else joined)
        return data.get("done") is True

    def content(self, reply: Document) -> Content:
        if reply["done"] is not True:
            raise ValueError("the reply is incomplete")
        text = reply["message"].get("content", "") if self._chat else reply["response"]
        return Content(text, _calls(self._said(reply)), "length" if reply.get("done_reason") == "length" else "stop")

    def usage(self, reply: Document) -> Usage | None:
        return Usage(reply["prompt_eval_count"], reply["eval_count"])

    def blank(self) -> Document:
        return {"model": self.model, "created_at": datetime.now(UTC).isoformat(), "done": True}

    def put(self, reply: Document, content: Content) -> None:
        # Ollama sends a call whole or not at all, and a refusal is ordinary text.
        calls = [] if content.finish == "length" else content.calls
        asked = {"tool_calls": [{"function": {"name": it.name, "arguments": it.arguments_object}} for it in calls]}
        reply |= self._saying(REFUSAL if content.finish == "refusal" else content.text, asked if calls else {})
        reply["done_reason"] = "length" if content.finish == "length" else "stop"

    def stream(self, reply: Document) -> Stream:
        about, said = {"model": reply["model"], "created_at": reply.get("created_at"), "done": False}, self._said(reply)
        thought, asked = ({name: said[name]} if said.get(name) else {} for name in ("thinking", "tool_calls"))
        parts = [self._saying("", thought)] * bool(thought)
        parts += [self._saying(piece, {}) for piece in pieces(self.content(reply).text)]
        parts += [self._saying("", asked)] * bool(asked)
        last = {name: value for name, value in reply.items() if name != "thinking"} | self._saying("", {})
        return Stream(b"", b"".join(_line(about | part) for part in parts), _line(last))

    def error(self, which: ModelError) -> tuple[int, Document]:
        status, message = _ERRORS[which]
        return status, {"error": message}

    def error_event(self) -> bytes:
        return _line({"error": "an error was encountered while running the model: unexpected EOF"})

    def _said(self, reply: Document) -> Document:
        return dict(reply.get("message", {})) if self._chat else reply

    def _saying(self, text: str, more: Document) -> Document:
        return {"message": {"role": "assistant", "content": text, **more}} if self._chat else {"response": text, **more}


def _calls(message: Document) -> list[ToolCall]:
    calls = message.get("tool_calls") or ()
    return [
        ToolCall(it["function"]["name"], as_json(it["function"].get("arguments")), it.get("id") or "") for it in calls
    ]
