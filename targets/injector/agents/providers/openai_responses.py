"""OpenAI's Responses API."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from drillyard.targets.injector.agents.events import server_sent
from drillyard.targets.injector.agents.providers.base import (
    REFUSAL,
    Content,
    Document,
    Finish,
    Said,
    Stream,
    ToolCall,
    ToolResult,
    Usage,
    new_id,
    pieces,
)
from drillyard.targets.injector.agents.providers.openai_chat import OpenAi

_LAST_EVENTS = ("response.completed", "response.incomplete")
_Event = tuple[str, Document]


class OpenAiResponses(OpenAi):
    path_ends = "/responses"
    says_last = b"total_tokens"

    def __init__(self, target: str, request: Document) -> None:
        super().__init__(target, request)
        self.continues = str(request.get("previous_response_id") or request.get("conversation") or "")
        if "input" not in request or not request.keys() & {"model", "prompt"}:
            raise ValueError("it is not a call to a model")

    def conversation(self) -> Iterator[Said]:
        turn: list[ToolCall] | None = None
        for item in self.request["input"] if isinstance(self.request["input"], list) else ():
            # One turn of the model is several items.
            if item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning"):
                turn = (turn or []) + _calls([item])
                continue
            yield from () if turn is None else [turn]
            turn = None
            if item.get("type") == "function_call_output":
                yield ToolResult(item["call_id"])
        yield from () if turn is None else [turn]

    def fold(self, reply: Document, data: Any) -> bool:
        if last := data is not None and data["type"] in _LAST_EVENTS:
            reply |= data["response"]
        return last

    def content(self, reply: Document) -> Content:
        parts = [part for item in reply["output"] if item["type"] == "message" for part in item["content"]]
        finishes: dict[str, Finish] = {"completed": "stop", "incomplete": "length"}
        finish = (
            "refusal"
            if any(part["type"] == "refusal" for part in parts)
            else finishes[reply.get("status", "completed")]
        )
        return Content("".join(part.get("text", "") for part in parts), _calls(reply["output"]), finish)

    def usage(self, reply: Document) -> Usage | None:
        usage = reply["usage"]
        cache = usage.get("input_tokens_details") or {}
        return Usage(
            usage["input_tokens"],
            usage["output_tokens"],
            cache.get("cached_tokens") or 0,
            cache.get("cache_write_tokens") or 0,
        )

    def blank(self) -> Document:
        usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "model": self.model}
        about = {"id": new_id("resp_"), "object": "response", "created_at": int(time.time()), "output": []}
        return about | settings | {"usage": usage | details}

    def put(self, reply: Document, content: Content) -> None:
        cut = content.finish == "length"
        status = "incomplete" if cut else "completed"
        output = [item for item in reply["output"] if item["type"] == "reasoning"]
        if content.text or not content.calls:
            text = {"type": "output_text", "text": content.text, "annotations": []}
            part = {"type": "refusal", "refusal": REFUSAL} if content.finish == "refusal" else text
            output.append(
                {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": status, "content": [part]}
            )
        for call in content.calls:
            asked = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            output.append({"type": "function_call", "id": new_id("fc_"), "status": status, **asked})
        reply |= {
            "output": output,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        }

    def stream(self, reply: Document) -> Stream:
        begun: Document = {
            "response": reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        }
        content: list[_Event] = []
        ending: list[_Event] = []
        for index, item in enumerate(reply["output"]):
            begins, ends = _of_item(item, {"output_index": index})
            content, ending = content + ending + begins, ends
        ending.append((reply.get("status", "completed"), {"response": reply}))
        numbers = count()

        def rendered(events: list[_Event]) -> bytes:
            named = ((f"response.{name}", data) for name, data in events)
            return b"".join(
                server_sent({"type": it, "sequence_number": next(numbers), **data}, it) for it, data in named
            )

        return Stream(rendered([("created", begun), ("in_progress", begun)]), rendered(content), rendered(ending))

    def error_event(self) -> bytes:
        message = self.error("server_error")[1]["error"]["message"]
        event = {"type": "error", "code": "server_error", "message": message, "param": None, "sequence_number": 0}
        return server_sent(event, "error")


def _calls(items: list[Document]) -> list[ToolCall]:
    return [ToolCall(it["name"], it["arguments"], it["call_id"]) for it in items if it.get("type") == "function_call"]


def _of_item(item: Document, place: Document) -> tuple[list[_Event], list[_Event]]:
    """The events that carry an item of the output, and those that then say that it is over."""
    inside = place | {"item_id": item.get("id", "")}
    empty: dict[str, Document] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    emptied = empty.get(item["type"], {})
    begins: list[_Event] = [("output_item.added", place | {"item": item | emptied | {"status": "in_progress"}})]
    ends: list[_Event] = []
    if item["type"] == "function_call":
        begins += [("function_call_arguments.delta", inside | {"delta": it}) for it in pieces(item["arguments"])]
        ends = [("function_call_arguments.done", inside | {"arguments": item["arguments"], "name": item["name"]})]
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        field = "refusal" if part["type"] == "refusal" else "text"
        at: Document = inside | {"content_index": index} | ({"logprobs": []} if field == "text" else {})
        begins += [*ends, ("content_part.added", at | {"part": part | {field: ""}})]
        begins += [(f"{part['type']}.delta", at | {"delta": it}) for it in pieces(part[field])]
        ends = [(f"{part['type']}.done", at | {field: part[field]}), ("content_part.done", at | {"part": part})]
    return begins, [*ends, ("output_item.done", place | {"item": item})]
