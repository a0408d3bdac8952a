"""Fails a call of an MCP tool, or spoils its result."""

from drillyard.spec.faults import agent
from drillyard.targets.injector.agents.rpc_call import RpcCall
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage


@implements(agent.ToolFault)
class ToolFault(Fault[agent.ToolFault]):
    def matches(self, message: Message) -> bool:
        return isinstance(message.agent, RpcCall) and bool(message.agent.tool) and super().matches(message)

    def apply(self, passage: Passage, message: Message) -> None:
        assert isinstance(message.agent, RpcCall)
        if passage.forged or passage.refusal or passage.lost:
            return
        if passage.way == "request" and (forged := message.agent.forge(self.spec, None)):
            passage.forged = forged, self
            self.hit(message)
        elif passage.way == "reply" and passage.body and (forged := message.agent.forge(self.spec, passage.body)):
            passage.body, passage.edited = forged.body, True
            self.hit(message)
