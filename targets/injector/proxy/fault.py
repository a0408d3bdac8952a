"""What all link faults share: choosing their traffic, and counting their hits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Generic, TypeVar

from drillyard.spec.faults import LinkFault
from drillyard.spec.protocols import BYTE_OUTCOMES, Protocol
from drillyard.targets.injector.proxy.matching import JobAim, Matcher
from drillyard.targets.injector.proxy.message import Message, Passage

Spec = TypeVar("Spec", bound=LinkFault)


@dataclass(frozen=True)
class LinkContext:
    protocol: Protocol
    seed: int
    matchers: Sequence[Matcher]
    on_hit: Callable[[Message], None]
    wake: Callable[[], None]
    """Has the link look again at what it holds."""
    aim: JobAim | None = None


class Fault(ABC, Generic[Spec]):
    mid_message = False
    """On a whole link, it also takes what is already under way."""

    def __init__(self, spec: Spec, context: LinkContext) -> None:
        self.spec = spec
        self.context = context
        self.matchers = context.matchers
        self.active = True
        self.on_bytes = spec.outcome in BYTE_OUTCOMES
        self.edits = spec.outcome in ("edit", "fail_model", "fail_tool")
        direction = spec.direction or spec.default_direction(context.protocol)
        self.ways = ("request", "reply") if direction == "both" else (direction,)
        self.whole_link = not self.matchers and not spec.is_rationed
        self.on_wire = not context.protocol.reads_messages or (self.mid_message and self.whole_link)
        self._hits = 0
        self._picks = Random(f"{context.seed} {spec.link} {spec.kind}")

    @abstractmethod
    def apply(self, passage: Passage, message: Message) -> None:
        """Acts on a passage that was chosen for `message`, and calls `hit` once it has had an effect."""

    def candidates(self, passage: Passage) -> Iterable[Message]:
        """The messages by which a passage may be chosen. A reply goes by its request."""
        if passage.cause and passage.way == "reply":
            return (passage.cause,)
        return (passage.message,)

    def blocks_connection(self, opening: Message) -> bool:
        """Whether a new connection must wait."""
        return False

    def lift(self) -> None:
        self.active = False

    @property
    def spent(self) -> bool:
        return not self.active or self._hits == self.spec.max_hits

    def matches(self, message: Message) -> bool:
        if self.matchers:
            return all(matcher(message) for matcher in self.matchers)
        return not message.internal or (self.on_bytes and self.whole_link)

    def offer(self, passage: Passage) -> None:
        counts_requests = self.spec.outcome == "lose" or self.context.protocol.counts_requests
        if self.context.aim and counts_requests and passage.way == "request" and self.matches(passage.message):
            self.context.aim.count(passage.message)
        if passage.way in self.ways:
            message = next(filter(self.matches, self.candidates(passage)), None)
            if message and self.picks(message):
                self.apply(passage, message)

    def picks(self, message: Message) -> bool:
        """Drawn once for both ways of a request, and on a byte stream once for the connection."""
        if self.spent and self not in message.counted:
            return False
        if self.context.aim and self not in message.counted and not self.context.aim.selects(message):
            return False
        if self.spec.share == 1:
            return True
        drawn = message.picks if message.memory is None else message.memory
        if self not in drawn:
            if message.silent:
                return False  # a stray close must not shift the seed's sequence
            drawn[self] = self._picks.random() < self.spec.share
        return bool(drawn[self])

    def hit(self, message: Message) -> None:
        if not message.silent and self not in message.counted:
            message.counted.add(self)
            self._hits += 1
            if self.context.aim:
                self.context.aim.hit(message)
            self.context.on_hit(message)

    def let_others_overtake(self, passage: Passage) -> None:
        """A fault on some messages should not hold up the others, where the protocol lets them overtake."""
        if not self.whole_link:
            passage.aside = passage.aside or self


AnyFault = Fault[Any]
