"""Adds a delay once a round trip. Every byte waits from its own arrival, so throughput is kept."""

from random import Random

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault, LinkContext
from drillyard.targets.injector.proxy.message import Message, Passage, Wait


@implements(link.Latency)
class Latency(Fault[link.Latency]):
    def __init__(self, spec: link.Latency, context: LinkContext) -> None:
        super().__init__(spec, context)
        if spec.delay is None:
            raise ValueError("a latency fault reached its link with no delay")
        self._delay = spec.delay
        self._jitter = Random(f"{context.seed} {spec.link} jitter")

    def apply(self, passage: Passage, message: Message) -> None:
        delay = self._delay + self._jitter.uniform(-self.spec.jitter, self.spec.jitter)
        passage.waits.append(Wait(self, max(delay, 0) / len(self.ways)))
        self.let_others_overtake(passage)
        self.hit(message)
