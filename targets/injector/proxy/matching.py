"""Which messages a `match` selects, and whose job they are."""

import fnmatch
import re
import time

from drillyard.records.evidence import Hit
from drillyard.spec.faults import Match
from drillyard.spec.protocols import Protocol
from drillyard.targets.injector.proxy.message import Message, text

MAX_LABEL = 200
_LONGEST_UNMASKED = 4096


def label(message: Message) -> str:
    """It is cut to MAX_LABEL only after it has been masked, or the start of a secret could survive."""
    return message.on[:_LONGEST_UNMASKED]


class Jobs:
    """Finds the ids of one run's jobs."""

    def __init__(self, prefix: str) -> None:
        self._search = re.compile(re.escape(prefix.encode()) + rb"-\d{1,9}-\d{1,12}").search

    def find(self, message: Message) -> str | None:
        found = self._search(message.raw) or self._search(message.body) or self._search(message.origin)
        return found[0].decode() if found else None

    def hit(self, message: Message) -> Hit:
        return Hit(at=time.time(), on=label(message), job=self.find(message), write=message.write)


def _glob(pattern: str, *, ignore_case: bool = False) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(pattern), re.IGNORECASE if ignore_case else 0)


class Matcher:
    def __init__(self, match: Match, protocol: Protocol, jobs: Jobs) -> None:
        own = list(match.patterns(protocol))
        self.names_a_write = any(field.names_a_write for _, field, _ in own)
        self._selects_internal = any(pattern.startswith(field.internal_prefixes) for _, field, pattern in own)
        self._own = {name: _glob(field.to_glob(pattern), ignore_case=field.ignore_case) for name, field, pattern in own}
        self._body = None if match.body is None else _glob(match.body)
        self._headers = {name.lower().encode(): _glob(pattern) for name, pattern in match.header.items()}
        self._jobs = jobs if match.jobs else None

    def __call__(self, message: Message) -> bool:
        if message.internal and not self._selects_internal:
            return False
        for field, glob in self._own.items():
            if not (message.values and any(map(glob.match, message.values[field]))):
                return False
        for name, wanted in self._headers.items():
            found = message.header(name)
            if found is None or not wanted.match(text(found)):
                return False
        if self._body and not self._body.match(text(message.body)):
            return False
        return self._jobs is None or self._jobs.find(message) is not None
