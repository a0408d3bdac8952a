"""Delivers a request or message a second time, once the first has passed."""

import asyncio
from collections.abc import Iterable

from drillyard.spec.faults import link
from drillyard.targets.injector.faults.link.registry import implements
from drillyard.targets.injector.proxy.fault import Fault, LinkContext
from drillyard.targets.injector.proxy.message import Message, Passage

_MAX_WAITING_BYTES = 32 << 20


@implements(link.Duplicate)
class Duplicate(Fault[link.Duplicate]):
    def __init__(self, spec: link.Duplicate, context: LinkContext) -> None:
        super().__init__(spec, context)
        self._waiting: dict[Passage, asyncio.TimerHandle] = {}
        self._size = 0

    def candidates(self, passage: Passage) -> Iterable[Message]:
        return (passage.message,) if passage.resend else ()

    def apply(self, passage: Passage, message: Message) -> None:
        passage.passed.append(lambda: self._schedule(passage))

    def lift(self) -> None:
        super().lift()
        for passage in list(self._waiting):
            self._deliver(passage)

    def _schedule(self, passage: Passage) -> None:
        if self.spent or self._size > _MAX_WAITING_BYTES:
            return
        self.hit(passage.message)
        self._size += len(passage.message.raw)
        self._waiting[passage] = asyncio.get_running_loop().call_later(self.spec.after, self._deliver, passage)

    def _deliver(self, passage: Passage) -> None:
        assert passage.resend
        self._waiting.pop(passage).cancel()
        self._size -= len(passage.message.raw)
        passage.resend(passage.message.raw)
