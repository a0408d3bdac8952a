"""Keeps the record of each call on a link, for runs that are judged or explored call by call."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from drillyard.records.evidence import Call
from drillyard.targets.injector.proxy.digests import Digests
from drillyard.targets.injector.proxy.matching import Matcher
from drillyard.targets.injector.proxy.message import Message

MAX_CALLS = 20_000
"""Between two drains."""


@dataclass(slots=True, eq=False)
class _OpenCall:
    log: "CallLog"
    fields: dict[str, Any]

    @property
    def write(self) -> bool:
        return bool(self.fields["write"])

    def amend(self, **fields: object) -> None:
        self.fields.update(fields)
        self.log.changed[self] = None


class CallLog:
    def __init__(
        self, digests: Digests, effects: Mapping[str, Matcher], reads: Sequence[Callable[[Message], bool]]
    ) -> None:
        self.digests = digests
        self.changed: dict[_OpenCall, None] = {}
        self._effects, self._reads = effects, reads
        self._count = self._dropped = 0

    def begin(self, message: Message, **fields: object) -> _OpenCall | None:
        if len(self.changed) >= MAX_CALLS:
            self._dropped += 1
            return None
        self._count += 1
        effect = next((name for name, matches in self._effects.items() if matches(message)), None)
        only_reads = message.only_reads or any(matches(message) for matches in self._reads)
        call = _OpenCall(self, {"at": time.time(), "number": self._count})
        call.amend(effect=effect, write=effect is not None or (message.write and not only_reads), **fields)
        return call

    def drain(self) -> tuple[list[Call], int]:
        """The calls that began or changed since the last drain, and how many were left out."""
        calls, dropped = [Call.model_validate(call.fields) for call in self.changed], self._dropped
        self.changed, self._dropped = {}, 0
        return calls, dropped
