"""Nothing passes and nothing is refused. As with TCP, what was sent arrives when the partition heals."""

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage, Wait


@implements(link.Partition)
class Partition(Fault[link.Partition]):
    mid_message = True

    def apply(self, passage: Passage, message: Message) -> None:
        passage.waits.append(Wait(self))
        self.let_others_overtake(passage)
        self.hit(message)

    def blocks_connection(self, opening: Message) -> bool:
        assert opening.memory is not None
        if "request" not in self.ways or self.spec.max_hits or not self.picks(opening):
            return False
        if (self, "barred") not in opening.memory:
            opening.memory[self, "barred"] = True
            self.hit(opening)
        return True
