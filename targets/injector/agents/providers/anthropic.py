"""Anthropic's Messages API."""

from collections.abc import Iterator
from typing import Any

import orjson

from drillyard.spec.faults.agent import ModelError
from drillyard.targets.injector.agents.events import parsed, server_sent
from drillyard.targets.injector.agents.providers.base import (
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

_ERRORS: dict[ModelError, tuple[int, str, str]] = {
    "rate_limit": (429, "rate_limit_error", "This request would exceed your organization's rate limit."),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "server_error": (500, "api_error", "Internal server error"),
    "context_length": (400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum"),
}
_FINISHES: dict[str, Finish] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
_PARTIAL = "partial_json"
"""In a block of a reply: the text of a tool's input that is still incomplete. Only a stream shows it."""
_STREAMED_FIELDS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


def _event(kind: str, **fields: Any) -> bytes:
    return server_sent({"type": kind, **fields}, kind)


class Anthropic(Api):
    path_ends = "/messages"
    says_last = b"message_stop"
    keep_alive = _event("ping")
    call_id_prefix = "toolu_"

    def __init__(self, target: str, request: Document) -> None:
        super().__init__(target, request)
        if not request.keys() >= {"model", "max_tokens"}:
            raise ValueError("it is not a call to a model")

    def conversation(self) -> Iterator[Said]:
        for message in self.request["messages"]:
            blocks = message["content"] if isinstance(message["content"], list) else []
            if message["role"] == "assistant":
                yield _calls(blocks)
            yield from (ToolResult(block["tool_use_id"]) for block in blocks if block["type"] == "tool_result")

    def fold(self, reply: Document, data: Any) -> bool:
        match data and data["type"]:
            case "message_start":
                reply |= data["message"]
            case "content_block_start":
                reply["content"].append(data["content_block"])
            case "content_block_delta":
                block = reply["content"][data["index"]]
                for name, value in data["delta"].items():
                    if name == "citation":
                        block["citations"] = [*(block.get("citations") or ()), value]
                    elif name != "type":
                        block[name] = (block.get(name) or "") + value
            case "content_block_stop":
                block = reply["content"][data["index"]]
                if (arguments := parsed((block.get(_PARTIAL) or "{}").encode())) is not None and _PARTIAL in block:
                    block["input"] = arguments
                    del block[_PARTIAL]
            case "message_delta":
                totals = {name: it for name, it in (data.get("usage") or {}).items() if it is not None}
                reply |= data["delta"] | {"usage": (reply.get("usage") or {}) | totals}
            case "message_stop":
                return True
        return False

    def content(self, reply: Document) -> Content:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        return Content(text, _calls(reply["content"]), _FINISHES.get(reply["stop_reason"] + "", "stop"))

    def usage(self, reply: Document) -> Usage | None:
        usage = reply["usage"]
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        return Usage(usage["input_tokens"] + read + written, usage["output_tokens"], read, written)

    def blank(self) -> Document:
        about = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": self.model, "content": []}
        return about | {"stop_sequence": None, "usage": {"input_tokens": 0, "output_tokens": 0}}

    def put(self, reply: Document, content: Content) -> None:
        blocks = [block for block in reply["content"] if block["type"] in ("thinking", "redacted_thinking")]
        blocks += [{"type": "text", "text": content.text}] if content.text else []
        for call in content.calls:
            cut = content.finish == "length" and parsed(call.arguments.encode()) is None
            arguments = {"input": {}, _PARTIAL: call.arguments} if cut else {"input": call.arguments_object}
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, **arguments})
        usual = "tool_use" if content.calls else "end_turn"
        reply |= {
            "content": blocks,
            "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(content.finish, usual),
        }

    def whole(self, reply: Document) -> bytes:
        blocks = [{name: it for name, it in block.items() if name != _PARTIAL} for block in reply["content"]]
        return orjson.dumps(reply | {"content": blocks})

    def stream(self, reply: Document) -> Stream:
        begun: Document = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
        content = stop = b""
        for index, block in enumerate(reply["content"]):
            content, stop = (
                content + stop + b"".join(_of_block(block, index)),
                _event("content_block_stop", index=index),
            )
        ending = {"stop_reason": reply["stop_reason"], "stop_sequence": reply.get("stop_sequence")}
        closing = stop + _event("message_delta", delta=ending, usage=reply["usage"]) + _event("message_stop")
        return Stream(_event("message_start", message=begun), content, closing)

    def error(self, which: ModelError) -> tuple[int, Document]:
        status, kind, message = _ERRORS[which]
        return status, {"type": "error", "error": {"type": kind, "message": message}, "request_id": new_id("req_")}

    def error_event(self) -> bytes:
        return server_sent(self.error("overloaded")[1], "error")


def _calls(blocks: list[Document]) -> list[ToolCall]:
    return [ToolCall(it["name"], as_json(it["input"]), it["id"]) for it in blocks if it["type"] == "tool_use"]


def _of_block(block: Document, index: int) -> Iterator[bytes]:
    start = {name: "" if name in _STREAMED_FIELDS else it for name, it in block.items() if name != _PARTIAL}
    yield _event("content_block_start", index=index, content_block=start | ({"input": {}} if "input" in block else {}))
    for name, kind in _STREAMED_FIELDS.items():
        parts = [block[name]] if name == "signature" and name in block else pieces(block.get(name, ""))
        yield from (_event("content_block_delta", index=index, delta={"type": kind, name: it}) for it in parts)
    for piece in pieces(block.get(_PARTIAL) or as_json(block["input"])) if "input" in block else ():
        yield _event("content_block_delta", index=index, delta={"type": "input_json_delta", _PARTIAL: piece})
