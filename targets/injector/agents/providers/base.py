"""What the link must know of a provider's API.

A reply is held as the document that the API gives when it does not stream. A stream is folded into that document,
and can be made from it again.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import orjson

from drillyard.spec.faults.agent import ModelError
from drillyard.targets.injector.agents.events import parsed

Document = dict[str, Any]
Finish = Literal["stop", "length", "refusal"]
REFUSAL = "I'm sorry, but I can't help with that."
_PIECE = 32


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """As JSON text, which may be malformed."""
    id: str = ""

    @property
    def arguments_object(self) -> Document:
        """For an API that cannot carry malformed JSON. Its models get the shape wrong instead."""
        found = parsed(self.arguments.encode())
        return found if isinstance(found, dict) else {"input": self.arguments}


@dataclass(frozen=True)
class ToolResult:
    call_id: str = ""
    name: str = ""


Said = list[ToolCall] | ToolResult
"""In a conversation: one turn of the model, with the tools that it asked for, or what a tool gave."""


@dataclass(frozen=True)
class Content:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish: Finish = "stop"


@dataclass(frozen=True)
class Usage:
    input: int
    """With the cached tokens."""
    output: int
    """With those for reasoning."""
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Stream:
    opening: bytes
    content: bytes
    closing: bytes
    """All that tells the client that the reply is over."""


class Api(ABC):
    """One request to it. The constructor raises if the request is of another kind."""

    path_ends: ClassVar[str]
    stream_type: ClassVar[str] = "text/event-stream"
    says_last: ClassVar[bytes]
    """Stands in a stream's last event. A client may hang up once it has that."""
    keep_alive: ClassVar[bytes] = b""
    call_id_prefix: ClassVar[str] = "call_"
    has_list_prices: ClassVar[bool] = True

    def __init__(self, target: str, request: Document) -> None:
        self.request = request
        self.model = str(request.get("model") or "unnamed")
        self.streams = request.get("stream") is True
        self.continues = ""
        """Names the earlier part of the conversation, if the provider keeps that."""

    @abstractmethod
    def conversation(self) -> Iterator[Said]: ...

    @abstractmethod
    def fold(self, reply: Document, data: Any) -> bool:
        """Adds one event's data, which is None if it is not JSON. True if it is the last."""

    @abstractmethod
    def content(self, reply: Document) -> Content: ...

    @abstractmethod
    def usage(self, reply: Document) -> Usage | None: ...

    @abstractmethod
    def blank(self) -> Document:
        """A reply that `put` can fill."""

    @abstractmethod
    def put(self, reply: Document, content: Content) -> None: ...

    @abstractmethod
    def stream(self, reply: Document) -> Stream: ...

    @abstractmethod
    def error(self, which: ModelError) -> tuple[int, Document]: ...

    @abstractmethod
    def error_event(self) -> bytes: ...

    def whole(self, reply: Document) -> bytes:
        return orjson.dumps(reply)

    def wait_headers(self, seconds: float) -> dict[str, str]:
        return {"Retry-After": str(-int(-seconds // 1))}

    def new_call_id(self) -> str:
        return new_id(self.call_id_prefix)


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:24]


def as_json(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value or {}).decode()


def pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]
