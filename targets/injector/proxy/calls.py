"""Keeps the record of each call on a link, for runs that are judged or explored call by call."""

import time
from dataclasses import dataclass
from typing import Any

from drillyard.records.evidence import Call

MAX_CALLS = 20_000
"""Between two drains."""


@dataclass(slots=True, eq=False)
class _OpenCall:
    log: "CallLog"
    fields: dict[str, Any]

    def amend(self, **fields: object) -> None:
        self.fields.update(fields)
        self.log.changed[self] = None


class CallLog:
    def __init__(self) -> None:
        self.changed: dict[_OpenCall, None] = {}
        self._count = self._dropped = 0

    def begin(self, **fields: object) -> _OpenCall | None:
        if len(self.changed) >= MAX_CALLS:
            self._dropped += 1
            return None
        self._count += 1
        call = _OpenCall(self, {"at": time.time(), "number": self._count})
        call.amend(**fields)
        return call

    def drain(self) -> tuple[list[Call], int]:
        """The calls that began or changed since the last drain, and how many were left out."""
        calls, dropped = [Call.model_validate(call.fields) for call in self.changed], self._dropped
        self.changed, self._dropped = {}, 0
        return calls, dropped
