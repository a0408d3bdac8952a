"""Caps the byte rate. All connections share the cap, as they would a thin wire; each direction has its own."""

from time import monotonic

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault, LinkContext
from drillyard.targets.injector.proxy.message import Message, Passage, Way

_PIECE_SECONDS = 0.02


@implements(link.Bandwidth)
class Bandwidth(Fault[link.Bandwidth]):
    mid_message = True

    def __init__(self, spec: link.Bandwidth, context: LinkContext) -> None:
        super().__init__(spec, context)
        self._free_at: dict[Way, float] = {"request": 0.0, "reply": 0.0}

    def apply(self, passage: Passage, message: Message) -> None:
        passage.paces = [*passage.paces, self]
        self.hit(message)

    def piece(self, waiting: int) -> int:
        return min(waiting, max(1, int(self.spec.rate * _PIECE_SECONDS)))

    def reserve(self, way: Way, size: int) -> float:
        now = monotonic()
        # A timer that rang a little late must not lower the rate, but idle time earns no burst.
        start = self._free_at[way] if now - self._free_at[way] < _PIECE_SECONDS else now
        self._free_at[way] = start + size / self.spec.rate
        return self._free_at[way] - now
