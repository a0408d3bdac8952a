"""The faults and triggers that are on at a link, arranged for the protocols to consult."""

from collections.abc import Iterable

from drillyard.spec.faults import Moment
from drillyard.targets.injector.proxy.fault import AnyFault
from drillyard.targets.injector.proxy.message import Message, Passage, Way
from drillyard.targets.injector.proxy.trigger import Trigger


class Rules:
    def __init__(self) -> None:
        self._all: dict[str, AnyFault | Trigger] = {}
        self._arrange()

    def put(self, key: str, rule: AnyFault | Trigger) -> None:
        self.remove(key)
        self._all[key] = rule
        self._arrange()

    def remove(self, key: str) -> None:
        rule = self._all.pop(key, None)
        if rule is None:
            return
        self._arrange()
        if isinstance(rule, Trigger):
            rule.active = False
        else:
            rule.lift()

    def clear(self) -> None:
        for key in list(self._all):
            self.remove(key)

    def apply(self, passage: Passage) -> Passage:
        for fault in self._on_messages:
            fault.offer(passage)
        return passage

    def edits(self, message: Message, way: Way) -> bool:
        """Whether a fault may want the whole body."""
        return any(f.edits and way in f.ways and not f.spent and f.matches(message) for f in self._on_messages)

    def triggered(self, moment: Moment, messages: Iterable[Message]) -> list[tuple[Trigger, Message]]:
        return [(t, message) for t in self._triggers if t.moment == moment and (message := t.select(messages))]

    def _arrange(self) -> None:
        faults = [rule for rule in self._all.values() if not isinstance(rule, Trigger)]
        self._triggers = [rule for rule in self._all.values() if isinstance(rule, Trigger)]
        self._on_messages = [fault for fault in faults if not fault.on_wire]
        self.on_wire = [fault for fault in faults if fault.on_wire]
        """Act on bytes, whatever they say."""
        self.on_opaque = [fault for fault in faults if fault.on_bytes and not fault.matchers]
        """Act on a connection that cannot be read."""
        self.active = bool(self._all)
        self.intercepting = bool(self._on_messages or self._triggers)
