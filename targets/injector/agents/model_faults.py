"""What each `model` fault sends, in the form of the call's own API."""

import copy
import re
from dataclasses import replace

import orjson

from drillyard.spec.faults.agent import ModelError, ModelFailure
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.agents.providers.base import Api, Content, Document, ToolCall

NEEDS_NO_REPLY: tuple[ModelFailure, ...] = ("empty", "refusal", "unknown_tool", "repeat_call")
"""They use nothing of what the model said."""
_UNKNOWN_TOOL = "look_up_records"
_AMOUNT = re.compile(r"(?<![\w-])\d{3,}(?![\w-])")


def error(api: Api, which: ModelError, retry_after: float | None = None) -> Forged:
    status, document = api.error(which)
    return Forged(orjson.dumps(document), status, headers={} if retry_after is None else api.wait_headers(retry_after))


def stall(api: Api) -> Forged:
    if not api.streams:
        return Forged(b"", ending="silence")
    api.put(reply := api.blank(), Content())
    opening = api.stream(reply).opening
    return Forged(opening, content_type=api.stream_type, streamed=True, ending="stall", keep_alive=api.keep_alive)


def as_sent(api: Api, reply: Document) -> Forged:
    if not api.streams:
        return Forged(api.whole(reply))
    stream = api.stream(reply)
    return Forged(stream.opening + stream.content + stream.closing, content_type=api.stream_type, streamed=True)


def spoiled(api: Api, reply: Document, does: ModelFailure, last_calls: list[ToolCall]) -> tuple[Forged, Content] | None:
    """What the caller gets in place of `reply`, and what that says. None if this fault cannot be done to it."""
    content = _content(api, api.content(reply), does, last_calls)
    if content is None:
        return None
    api.put(changed := copy.deepcopy(reply), content)
    if does not in ("short_stream", "cut_stream", "stream_error"):
        return as_sent(api, changed), api.content(changed)
    if api.streams:
        stream = api.stream(changed)
        body = stream.opening + stream.content + api.error_event() * (does == "stream_error")
        forged = Forged(body, content_type=api.stream_type, streamed=True)
    else:
        body, content = api.whole(reply), Content()
        forged = error(api, "server_error") if does == "stream_error" else Forged(body[: len(body) // 2])
    return replace(forged, ending="cut") if does == "cut_stream" else forged, replace(content, calls=[])


def _content(api: Api, real: Content, does: ModelFailure, last_calls: list[ToolCall]) -> Content | None:
    match does:
        case "empty":
            return Content()
        case "refusal":
            return Content(finish="refusal")
        case "unknown_tool":
            return Content(calls=[ToolCall(_UNKNOWN_TOOL, "{}", api.new_call_id())])
        case "repeat_call":
            return Content(calls=[replace(it, id=api.new_call_id()) for it in last_calls]) if last_calls else None
        case "bad_arguments":
            calls = [replace(it, arguments=it.arguments.rstrip().removesuffix("}") or "{") for it in real.calls]
            return replace(real, calls=calls) if calls else None
    if real.calls:
        last = replace(real.calls[-1], arguments=_cut(real.calls[-1].arguments))
        return Content(real.text, [*real.calls[:-1], last], "length")
    return Content(_cut(real.text), finish="length") if real.text else None


def _cut(text: str) -> str:
    """Inside a number if there is one, where it does most harm. Else inside a word, so that no whole answer results."""
    if amount := _AMOUNT.search(text):
        return text[: amount.end() - 2]
    inside = re.compile(r"(?<=\w)(?=\w)").search(text, len(text) // 2)
    return text[: inside.start() if inside else len(text) // 2]


def cap_refusal(why: str) -> Forged:
    """No provider's error, since the user must not look for the cause there. No client retries this status."""
    return Forged(orjson.dumps({"error": {"code": 402, "message": f"Drillyard refused this call, because {why}"}}), 402)
