"""Which messages a `match` selects, and whose job they are."""

import fnmatch
import re
import time

from drillyard.records.evidence import Hit
from drillyard.spec.faults import Match
from drillyard.targets.injector.proxy.message import Message, text

MAX_LABEL = 200


class Jobs:
    """Finds the ids of one run's jobs."""

    def __init__(self, prefix: str) -> None:
        self._search = re.compile(re.escape(prefix.encode()) + rb"-\d{1,9}-\d{1,12}").search

    def find(self, message: Message) -> str | None:
        found = self._search(message.raw) or self._search(message.body) or self._search(message.origin)
        return found[0].decode() if found else None

    def hit(self, message: Message) -> Hit:
        return Hit(at=time.time(), on=message.on[:MAX_LABEL], job=self.find(message))


def _glob(pattern: str | None, flags: int = 0) -> re.Pattern[str] | None:
    return None if pattern is None else re.compile(fnmatch.translate(pattern), flags)


class Matcher:
    def __init__(self, match: Match, jobs: Jobs) -> None:
        subject = match.subject
        self._names_plumbing = subject is not None and subject.startswith(("$", "_"))
        self._subject = _glob(subject and re.sub(r"(^|\.)>$", r"\1*", subject))
        self._method = _glob(match.method, re.IGNORECASE)
        self._path = _glob(match.path)
        self._sql = _glob(match.sql and " ".join(match.sql.split()).rstrip("; "), re.IGNORECASE)
        self._body = _glob(match.body)
        self._headers = {name.lower().encode(): re.compile(fnmatch.translate(v)) for name, v in match.header.items()}
        self._jobs = jobs if match.jobs else None

    def __call__(self, message: Message) -> bool:
        if message.plumbing and not self._names_plumbing:
            return False
        for glob, value in (self._method, message.method), (self._path, message.path), (self._subject, message.subject):
            if glob and (value is None or not glob.match(value)):
                return False
        if self._sql and not any(map(self._sql.match, message.sql)):
            return False
        for name, wanted in self._headers.items():
            found = message.header(name)
            if found is None or not wanted.match(text(found)):
                return False
        if self._body and not self._body.match(text(message.body)):
            return False
        return self._jobs is None or self._jobs.find(message) is not None
