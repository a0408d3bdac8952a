"""Resets both sides of a connection, at its next traffic or after some bytes of it."""

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault, LinkContext
from drillyard.targets.injector.proxy.message import Cut, Message, Passage


@implements(link.Reset)
class Reset(Fault[link.Reset]):
    def __init__(self, spec: link.Reset, context: LinkContext) -> None:
        self.mid_message = spec.after_bytes is None
        super().__init__(spec, context)

    def apply(self, passage: Passage, message: Message) -> None:
        def confirm() -> bool:
            if self.spent or message.silent:
                return False
            self.hit(message)
            return True

        cut = Cut(self.spec.after_bytes or 0, confirm)
        if message.memory is not None:
            # A byte stream has no replies to count from, so the count runs over the connection.
            earlier = message.memory.get((self, passage.way))
            if isinstance(earlier, Cut):
                cut.left = max(earlier.left, 0)
            message.memory[self, passage.way] = cut
        passage.cut = cut
