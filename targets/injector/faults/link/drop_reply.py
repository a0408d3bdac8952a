"""The work is done, and the answer never arrives."""

from collections.abc import Iterable

from drillyard.spec import faults
from drillyard.targets.injector.proxy.fault import Fault
from drillyard.targets.injector.proxy.message import Message, Passage


class DropReply(Fault[faults.DropReply]):
    def natural(self) -> faults.Direction:
        subject = self.spec.match and self.spec.match.subject
        return "request" if subject and subject.startswith("$JS.ACK") else "reply"

    def candidates(self, passage: Passage) -> Iterable[Message]:
        message = passage.message
        if self.setting.protocol == "nats":
            # A consumer's ack goes by its own subject, or by that of the delivery.
            acks = [message] if passage.way == "request" and message.plumbing and message.write else []
            return [*acks, passage.cause] if passage.cause else acks
        if message.commits is None:
            return (message,)
        # A write inside a transaction is not done until its commit, so that is the answer to lose.
        writes = [each for each in message.commits if each.write]
        return writes if message.write else [*writes, message]

    def apply(self, passage: Passage, message: Message) -> None:
        if passage.lost is None:
            passage.lost = self
            self.hit(message)
