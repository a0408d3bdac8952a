"""Delivers bytes in small pieces with pauses, which breaks a client that expects a whole message from one read."""

from dataclasses import dataclass

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage, Way


@implements(link.Slice)
class Slice(Fault[link.Slice]):
    mid_message = True

    def apply(self, passage: Passage, message: Message) -> None:
        passage.paces = [*passage.paces, _Slicer(self, message)]


@dataclass
class _Slicer:
    fault: Slice
    message: Message
    started: bool = False

    @property
    def active(self) -> bool:
        return self.fault.active and (not self.fault.spent or self.fault in self.message.counted)

    def piece(self, waiting: int) -> int:
        if waiting > self.fault.spec.size:
            self.fault.hit(self.message)
        return min(waiting, self.fault.spec.size)

    def reserve(self, way: Way, size: int) -> float:
        pause, self.started = self.fault.spec.pause if self.started else 0.0, True
        return pause
