"""Google's Gemini API, also on Vertex AI."""

import re
from collections.abc import Iterator
from typing import Any

from drillyard.spec.faults.agent import ModelError
from drillyard.targets.injector.agents.events import server_sent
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
    pieces,
)

_ERRORS: dict[ModelError, tuple[int, str, str]] = {
    "rate_limit": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    "server_error": (500, "INTERNAL", "An internal error has occurred."),
    "context_length": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576).",
    ),
}
_FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length"}
_SIGNATURE = "thoughtSignature"


class Gemini(Api):
    path_ends = r"/models/[^/?]+:(?:generateContent|streamGenerateContent)"
    says_last = b"finishReason"

    def __init__(self, target: str, request: Document) -> None:
        super().__init__(target, request)
        self.model, method = re.findall(r"/models/([^/?]+):(\w+)", target)[0]
        self.streams = method.startswith("stream") and "alt=sse" in target

    def conversation(self) -> Iterator[Said]:
        role = ""
        for content in self.request["contents"]:
            parts = content.get("parts") or []
            # A streamed turn is kept as one content for each of its chunks.
            if content.get("role") == "model" and (role != "model" or _calls(parts)):
                yield _calls(parts)
            results = filter(None, (part.get("functionResponse") or part.get("function_response") for part in parts))
            yield from (ToolResult(it.get("id", ""), it["name"]) for it in results)
            role = content.get("role")

    def fold(self, reply: Document, data: Any) -> bool:
        candidate = reply.setdefault("candidates", [{"content": {"role": "model", "parts": []}}])[0]
        reply |= {name: value for name, value in data.items() if name != "candidates"}
        new, parts = (data.get("candidates") or [{}])[0], candidate["content"]["parts"]
        candidate |= {name: value for name, value in new.items() if name != "content"}
        for part in new.get("content", {}).get("parts", ()):
            if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                parts[-1] |= part | {"text": parts[-1]["text"] + part["text"]}
            else:
                parts.append(part)
        return False  # Its usage may follow its `finishReason`, and nothing marks the end.

    def content(self, reply: Document) -> Content:
        parts = _parts(reply)
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return Content(text, _calls(parts), _FINISHES.get(reply["candidates"][0]["finishReason"], "refusal"))

    def usage(self, reply: Document) -> Usage | None:
        usage = reply["usageMetadata"]
        return Usage(
            usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0),
            usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
            usage.get("cachedContentTokenCount", 0),
        )

    def blank(self) -> Document:
        usage = {"promptTokenCount": 0, "totalTokenCount": 0}
        return {"candidates": [{}], "usageMetadata": usage, "modelVersion": self.model}

    def put(self, reply: Document, content: Content) -> None:
        # Gemini sends a call whole or not at all.
        calls = [] if content.finish == "length" else content.calls
        parts: list[Document] = [{"text": content.text}] if content.text or not calls else []
        signature = next(({_SIGNATURE: it[_SIGNATURE]} for it in _parts(reply) if _SIGNATURE in it), {})
        parts += [{"functionCall": {"name": it.name, "args": it.arguments_object}, **signature} for it in calls]
        finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[content.finish]
        said = {} if content.finish == "refusal" else {"content": {"role": "model", "parts": parts}}
        reply["candidates"] = [{**said, "finishReason": finish, "index": 0}]

    def stream(self, reply: Document) -> Stream:
        about = {name: value for name, value in reply.items() if name not in ("candidates", "usageMetadata")}
        content, last = b"", []
        for part in _parts(reply):
            if not part.get("text") or _SIGNATURE in part:
                last.append(part)
                continue
            for piece in pieces(part["text"]):
                said = {"role": "model", "parts": [part | {"text": piece}]}
                content += server_sent(about | {"candidates": [{"content": said, "index": 0}]})
        candidate = reply["candidates"][0]
        ending = {"content": {"role": "model", "parts": last or [{"text": ""}]}} if "content" in candidate else {}
        return Stream(b"", content, server_sent(reply | {"candidates": [candidate | ending]}))

    def error(self, which: ModelError) -> tuple[int, Document]:
        status, name, message = _ERRORS[which]
        return status, {"error": {"code": status, "message": message, "status": name}}

    def error_event(self) -> bytes:
        return server_sent(self.error("overloaded")[1])


def _parts(reply: Document) -> list[Document]:
    return list(reply["candidates"][0].get("content", {}).get("parts", ()))


def _calls(parts: list[Document]) -> list[ToolCall]:
    calls = filter(None, (part.get("functionCall") or part.get("function_call") for part in parts))
    return [ToolCall(it["name"], as_json(it.get("args")), it.get("id", "")) for it in calls]
