"""Holds one request or message until a later one has passed, on any connection of the link."""

from collections.abc import Iterable

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage, Wait


@implements(link.Reorder)
class Reorder(Fault[link.Reorder]):
    _held: tuple[Wait, Message] | None = None

    def candidates(self, passage: Passage) -> Iterable[Message]:
        return (passage.message,)

    def picks(self, message: Message) -> bool:
        # `share` chooses those that wait. Any later one may overtake.
        return self._held is not None or super().picks(message)

    def apply(self, passage: Passage, message: Message) -> None:
        if held := self._held:
            passage.passed.append(lambda: self._release(held))
        else:
            self._held = Wait(self), message
            passage.waits.append(self._held[0])
            passage.aside = self

    def _release(self, held: tuple[Wait, Message]) -> None:
        if self._held is held and self.active:
            wait, message = held
            self._held, wait.seconds = None, 0
            self.hit(message)
            self.context.wake()
