"""OpenAI's Chat Completions, which many other servers speak too."""

import time
from collections.abc import Iterator
from typing import Any

from drillyard.spec.faults.agent import ModelError
from drillyard.targets.injector.agents.events import server_sent
from drillyard.targets.injector.agents.providers.base import (
    REFUSAL,
    Api,
    Content,
    Document,
    Finish,
    Said,
    Stream,
    ToolCall,
    ToolResult,
    Usage,
    as_json,
    new_id,
    pieces,
)

_ERRORS: dict[ModelError, tuple[int, str, str | None, str]] = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached for {} on requests per min (RPM)."),
    "overloaded": (503, "server_error", None, "The engine is currently overloaded, please try again later."),
    "server_error": (500, "server_error", None, "The server had an error while processing your request."),
    "context_length": (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. Please reduce the length of the messages.",
    ),
}
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refusal"}
_SENT_WHOLE = ("role", "id", "type")
_DONE = b"data: [DONE]\n\n"


class OpenAi(Api):
    """What its two APIs share."""

    # OpenAI's own streams have none, but gateways in front of it send comments while they wait.
    keep_alive = b": keep-alive\n\n"

    def error(self, which: ModelError) -> tuple[int, Document]:
        status, kind, code, message = _ERRORS[which]
        return status, {"error": {"message": message.format(self.model), "type": kind, "param": None, "code": code}}

    def wait_headers(self, seconds: float) -> dict[str, str]:
        return super().wait_headers(seconds) | {"Retry-After-Ms": str(round(seconds * 1000))}


class OpenAiChat(OpenAi):
    path_ends = "/chat/completions"
    says_last = b"[DONE]"

    def conversation(self) -> Iterator[Said]:
        for message in self.request["messages"]:
            if message["role"] == "assistant":
                yield _calls(message)
            elif message["role"] in ("tool", "function"):
                yield ToolResult(message.get("tool_call_id") or "", message.get("name") or "")

    def fold(self, reply: Document, data: Any) -> bool:
        choices = reply.setdefault("choices", [])
        if data is None:  # [DONE]
            return bool(choices) and all(choice["finish_reason"] for choice in choices)
        reply |= {name: value for name, value in data.items() if name != "choices" and value}
        for part in data.get("choices") or ():
            choice = _at(choices, part.get("index") or 0, {"message": {"role": "assistant"}, "finish_reason": None})
            choice["finish_reason"] = part.get("finish_reason") or choice["finish_reason"]
            _merge(choice["message"], part.get("delta") or {})
        return False

    def content(self, reply: Document) -> Content:
        choice = reply["choices"][0]
        message, finish = choice["message"], _FINISHES.get(choice["finish_reason"] + "", "stop")
        return Content(message.get("content") or "", _calls(message), "refusal" if message.get("refusal") else finish)

    def usage(self, reply: Document) -> Usage | None:
        usage = reply["usage"]
        cache = usage.get("prompt_tokens_details") or {}
        # Some servers leave reasoning out of `completion_tokens`, but not out of the total.
        output = max(usage["completion_tokens"], (usage.get("total_tokens") or 0) - usage["prompt_tokens"])
        return Usage(
            usage["prompt_tokens"], output, cache.get("cached_tokens") or 0, cache.get("cache_write_tokens") or 0
        )

    def blank(self) -> Document:
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        about = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": int(time.time())}
        return about | {"model": self.model, "usage": usage}

    def put(self, reply: Document, content: Content) -> None:
        refused, calls = content.finish == "refusal", content.calls
        text = None if refused or (calls and not content.text) else content.text
        message: Document = {"role": "assistant", "content": text, "refusal": REFUSAL if refused else None}
        if calls:
            message["tool_calls"] = [
                {"id": it.id, "type": "function", "function": {"name": it.name, "arguments": it.arguments}}
                for it in calls
            ]
        finish = "length" if content.finish == "length" else "tool_calls" if calls else "stop"
        reply["choices"] = [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}]

    def stream(self, reply: Document) -> Stream:
        about = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
        about["object"] = "chat.completion.chunk"

        def chunk(choice: Document, delta: Document, finish: str | None = None) -> bytes:
            return server_sent(
                about | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": finish}]}
            )

        choices = reply["choices"]
        opening = b"".join(
            chunk(it, {"role": "assistant", "content": it["message"].get("content") and ""}) for it in choices
        )
        content = b"".join(chunk(it, delta) for it in choices for delta in _deltas(it["message"]))
        closing = b"".join(chunk(it, {}, it["finish_reason"]) for it in choices)
        if (self.request.get("stream_options") or {}).get("include_usage") and reply.get("usage"):
            closing += server_sent(about | {"choices": [], "usage": reply["usage"]})
        return Stream(opening, content, closing + _DONE)

    def error_event(self) -> bytes:
        return server_sent(self.error("server_error")[1])


def _calls(message: Document) -> list[ToolCall]:
    found = [(it.get("function") or it["custom"], it.get("id") or "") for it in message.get("tool_calls") or ()]
    return [ToolCall(tool["name"], as_json(tool.get("arguments")), call_id) for tool, call_id in found]


def _at(items: list[Document], index: int, fresh: Document) -> Document:
    found = next((item for item in items if item["index"] == index), None)
    if found is None:
        items.append(found := {"index": index, **fresh})
    return found


def _merge(into: Document, delta: Document) -> None:
    for name, value in delta.items():
        if name == "tool_calls":
            for call in value or ():
                calls = into.setdefault(name, [])
                # Some servers number no call, or give each the number 0.
                same = [
                    it
                    for it in calls
                    if it.get("index") == call.get("index") and call.get("id") in (None, "", it.get("id"))
                ]
                calls += [] if same else [{"index": call.get("index")}]
                _merge((same or calls)[-1], call)
        elif isinstance(value, dict):
            _merge(into.setdefault(name, {}), value)
        elif isinstance(value, str) and name not in _SENT_WHOLE:
            into[name] = into.get(name, "") + value
        elif value:
            into[name] = into.get(name, []) + value if isinstance(value, list) else value


def _deltas(message: Document) -> Iterator[Document]:
    for name, value in message.items():
        if isinstance(value, str) and name != "role":
            yield from ({name: piece} for piece in pieces(value))
        elif value and name not in ("role", "tool_calls"):
            yield {name: value}
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        for piece in pieces(function.get("arguments", "")):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
