"""Each job's calls, in order, over all links."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from drillyard.judge.history.run import History
from drillyard.records.evidence import Call
from drillyard.spec.faults import Match
from drillyard.spec.model import digest_of
from drillyard.spec.protocols import MATCH_FIELDS

_LONGEST_TITLE = 48


@dataclass(frozen=True)
class Operation:
    """What calls have in common that differ only in their ids."""

    link: str
    fields: tuple[tuple[str, str], ...]

    @cached_property
    def match(self) -> Match:
        return Match.model_validate(dict(self.fields))

    @property
    def what(self) -> str:
        return " ".join(MATCH_FIELDS[name].shown_as.format(pattern) for name, pattern in self.fields)

    def __str__(self) -> str:
        what = self.what
        # Statements that differ only late must not get one name.
        short = what if len(what) <= _LONGEST_TITLE else f"{what[:40].rstrip()}… {digest_of(what)[:4]}"
        return f"{short} on {self.link}"


Calls = list[tuple[Operation, Call]]


def calls_by_job(history: History) -> dict[str | None, Calls]:
    """Calls that are tied to no job are under None."""
    found: defaultdict[str | None, Calls] = defaultdict(list)
    for link, traffic in history.traffic.items():
        for call in traffic.calls.values():
            fields = tuple((name, str(it)) for name, it in call.match.model_dump(exclude_defaults=True).items())
            found[call.job].append((Operation(link, fields), call))
    return {job: sorted(calls, key=lambda each: each[1].at) for job, calls in found.items()}
