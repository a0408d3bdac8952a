"""Answers in the upstream's place. With `above` it is a rate limit, with a burst of one second's worth."""

from time import monotonic

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault, LinkContext
from drillyard.targets.injector.proxy.message import Message, Passage


@implements(link.Error)
class Error(Fault[link.Error]):
    def __init__(self, spec: link.Error, context: LinkContext) -> None:
        super().__init__(spec, context)
        self._burst = self._tokens = max(spec.above or 0, 1)
        self._filled = monotonic()

    def apply(self, passage: Passage, message: Message) -> None:
        if passage.refusable and not (passage.refusal or passage.forged) and not self._admits():
            passage.refusal = self.spec
            self.hit(message)

    def _admits(self) -> bool:
        if self.spec.above is None:
            return False
        now = monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._filled) * self.spec.above)
        self._filled = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
