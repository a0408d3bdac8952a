"""The work is done, and the answer never arrives."""

from collections.abc import Iterable

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage


@implements(link.DropReply)
class DropReply(Fault[link.DropReply]):
    def candidates(self, passage: Passage) -> Iterable[Message]:
        return passage.answered()

    def apply(self, passage: Passage, message: Message) -> None:
        if passage.lost is None:
            passage.lost = self
            if self.spec.reset_after is not None:
                passage.reset_after = self.spec.reset_after
            self.hit(message)
