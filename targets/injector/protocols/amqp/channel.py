"""What a link knows of one AMQP channel: its consumers, and the messages that await a confirm or an ack."""

from collections import deque
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, TypeVar

from drillyard.targets.injector.protocols.amqp.framing import Content
from drillyard.targets.injector.proxy.message import Message, Way

_Entry = TypeVar("_Entry")
MOST_AWAITED = 2000
"""Messages of one channel that are remembered until their confirms or acks. Later ones are only counted."""


class Source(NamedTuple):
    queue: str
    acknowledges: bool


class Unconfirmed(NamedTuple):
    number: int
    """As the client counts its publishes. It is 0 for a copy, of which the client knows nothing."""
    message: Message | None = None
    started: float = 0.0


@dataclass(slots=True)
class Channel:
    confirms: bool = False
    closing: bool = False
    published: int = 0
    """As the client counts."""
    forwarded: int = 0
    """As the server counts."""
    renumbered: bool = False
    """A fault has made the two counts differ."""
    unconfirmed: dict[int, Unconfirmed] = field(default_factory=dict)
    unacknowledged: dict[int, Message] = field(default_factory=dict)
    uncommitted: list[Message] | None = None
    """Set on a channel that uses transactions."""
    committing: deque[Message | None] = field(default_factory=deque)
    consumers: dict[str, Source] = field(default_factory=dict)
    asked_for: Source = field(default_factory=lambda: Source("", True))
    """By the last consume or get."""
    content: dict[Way, Content] = field(default_factory=dict)

    def forward(self, message: Message | None = None, started: float = 0.0, *, copy: bool = False) -> None:
        if self.confirms:
            self.published += not copy
            self.forwarded += 1
            self.renumbered |= copy
            kept = message if len(self.unconfirmed) < MOST_AWAITED else None
            self.unconfirmed[self.forwarded] = Unconfirmed(0 if copy else self.published, kept, started)


def covered(awaited: dict[int, _Entry], tag: int, *, multiple: bool) -> list[_Entry]:
    """Takes out those that a confirm or an ack answers."""
    tags = list(takewhile(lambda it: it <= tag or not tag, awaited)) if multiple else [tag]
    return [awaited.pop(it) for it in tags if it in awaited]
