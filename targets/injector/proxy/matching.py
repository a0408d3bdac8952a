"""Which messages a `match` selects, and whose job they are."""

import fnmatch
import math
import re
import time
from collections import Counter
from collections.abc import Callable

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
        """Not a job that is only guessed."""
        if message.job:
            return None if message.guessed else message.job
        found = self._search(message.raw) or self._search(message.body) or self._search(message.origin)
        return found[0].decode() if found else None

    def find_or_guess(self, message: Message) -> str | None:
        return message.job or self.find(message)

    def hit(self, message: Message, *, guessing: bool = False) -> Hit:
        job = self.find_or_guess(message) if guessing else self.find(message)
        return Hit(at=time.time(), on=label(message), job=job, write=message.write)


class JobAim:
    """Chooses calls by their job, and by their place among that job's matching calls."""

    def __init__(self, jobs: Jobs, nth: int | None, per_job: int | None, takes: Callable[[str], bool]) -> None:
        self._jobs, self._nth, self._per_job, self._takes = jobs, nth or 1, per_job or math.inf, takes
        self._seen: Counter[str] = Counter()
        self._hits: Counter[str] = Counter()

    def count(self, message: Message) -> None:
        if self not in message.places and not message.silent and (job := self._jobs.find_or_guess(message)):
            self._seen[job] += 1
            message.places[self] = self._seen[job]

    def selects(self, message: Message) -> bool:
        self.count(message)
        job = self._jobs.find_or_guess(message)
        due = message.places.get(self, 0) >= self._nth
        return job is not None and due and self._hits[job] < self._per_job and self._takes(job)

    def hit(self, message: Message) -> None:
        self._hits[self._jobs.find_or_guess(message) or ""] += 1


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
            if not (message.values and any(map(glob.match, message.values.get(field, ())))):
                return False
        for name, wanted in self._headers.items():
            found = message.header(name)
            if found is None or not wanted.match(text(found)):
                return False
        if self._body and not self._body.match(text(message.body)):
            return False
        return self._jobs is None or self._jobs.find(message) is not None
