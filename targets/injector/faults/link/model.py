"""Fails a call to a model. The call knows its provider's API, and so what that would send."""

from drillyard.spec.faults import agent
from drillyard.targets.injector.agents.model_call import ModelCall
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage


@implements(agent.ModelFault)
class ModelFault(Fault[agent.ModelFault]):
    def matches(self, message: Message) -> bool:
        return isinstance(message.agent, ModelCall) and super().matches(message)

    def apply(self, passage: Passage, message: Message) -> None:
        assert isinstance(message.agent, ModelCall)
        untouched = passage.refusable and not (passage.forged or passage.refusal or passage.lost)
        if untouched and (forged := message.agent.forge(self.spec)):
            passage.forged = forged, self
            self.hit(message)
