"""Each job's calls, in order, over all links."""

from collections import defaultdict
from dataclasses import dataclass, field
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
    runs_a_queue: bool = field(default=False, compare=False)
    """It hands work on, or keeps a queue's books. What the consumer then does shows whether any harm came of it."""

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
        calls = traffic.calls.values()
        has_queue = any(map(_brings_work, calls))
        consumed = {_fields(call) for call in calls if call.queue == "consumed"}
        for call in calls:
            fields = _fields(call)
            stands_alone = call.effect or call.repeat == "adds" or (call.queue == "sends" and fields not in consumed)
            operation = Operation(link, fields, has_queue and not stands_alone)
            # A queue's polls and heartbeats are no job's.
            if not (operation.runs_a_queue and (call.job is None or (call.guessed and not call.queue))):
                found[call.job].append((operation, call))
    return {job: sorted(calls, key=lambda each: each[1].at) for job, calls in found.items()}


def _fields(call: Call) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(it)) for name, it in call.match.model_dump(exclude_defaults=True).items())


def links_with_queues(history: History) -> list[str]:
    return [link for link, it in history.traffic.items() if any(map(_brings_work, it.calls.values()))]


def _brings_work(call: Call) -> bool:
    """A broadcast that names no job, such as a cache's invalidation, does not make its link a queue."""
    return call.queue == "delivers" and not (call.match.command == "MESSAGE" and (call.job is None or call.guessed))
