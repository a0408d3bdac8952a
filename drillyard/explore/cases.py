"""The failure matrix at each write that a target was seen to make, most dangerous first."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from drillyard.judge.history.run import History
from drillyard.records.evidence import Write
from drillyard.spec.drill import Stage
from drillyard.spec.faults import DropReply, Duplicate, Error, Fault, Match, Moment, ProcessFault, Trigger
from drillyard.spec.model import digest_of
from drillyard.spec.protocols import PROTOCOLS, Protocol
from drillyard.spec.target import Target

_MOST_WRITES = 200
_HITS = 3
"""Enough to outlast a first retry."""
_SHORTEST, _LONGEST = 2, 10

# Lower goes first. A write whose outcome the caller cannot know is the most dangerous, and most of all one that leaves
# the system, where no transaction can undo it.
_FAILURES = {"lost reply": 0, "crash after": 0, "crash before": 1, "duplicate": 2, "error": 2}
_WORDS = {"lost reply": "to ", "crash after": "", "crash before": "", "duplicate": "of ", "error": "at "}
_INTERNAL, _NAMES_NO_EFFECT, _RARE, _HOUSEKEEPING = 2, 2, 8, 16


@dataclass(frozen=True)
class Case:
    stage: Stage
    danger: int
    traits: tuple[str, ...]
    """What it shares with other cases."""


def confined(target: Target, link: str) -> dict[str, object]:
    """The fields that keep a fault on this link inside the target's limits."""
    limits = target.limits
    tenants = [name for name in limits.tenants or () if name in target.links[link].tenants]
    return {"share": limits.share or 1.0, "tenant": next(iter(tenants), None)}


def cases(history: History) -> tuple[list[Stage], int]:
    """From a run that learned writes. Also gives how many writes were left out, as too many."""
    target, jobs = history.target, history.jobs.counted()
    span = max(float(jobs.due[-1] - jobs.due[0]), 1.0) if len(jobs) else history.drill.baseline
    writes = [(link, write) for link, seen in sorted(history.traffic.items()) for write in seen.writes.values()]
    writes.sort(key=lambda each: (_danger(target, each[0], each[1], len(jobs)), -each[1].count, _title(*each)))
    found = []
    for link, write in writes[:_MOST_WRITES]:
        duration = float(min(max(math.ceil(_HITS * span / max(write.count, 1)), _SHORTEST), _LONGEST))
        duration = min(duration, target.limits.fault_duration or duration)
        for failure, process, fault in _faults(target, link, write):
            name = f"{failure.replace('crash', f'crash of {process}')} {_WORDS[failure]}{_title(link, write)}"
            stage = Stage.model_validate({"name": name[:200], "faults": [fault]})
            traits = (_title(link, write), f"{failure} on {link}", *([f"{failure} of {process}"] if process else []))
            danger = _FAILURES[failure] + _danger(target, link, write, len(jobs))
            found.append(Case(stage.model_copy(update={"duration": duration}), danger, traits))
    stages = [*_in_order(found), *_silences(history)]
    return list({stage.name: stage for stage in stages}.values()), len(writes[_MOST_WRITES:])


def is_silence(stage: Stage) -> bool:
    return any(isinstance(fault, DropReply) and fault.max_hits is None for fault in stage.faults)


def _silences(history: History) -> list[Stage]:
    """Every reply to a link's commonest write is lost, for longer than a job's deadline.

    Rollback resets the connection of a lost reply, so a short one never shows a caller that would wait for ever.
    One write is enough, since a timeout is set for a client and not for each call.
    """
    target, load = history.target, history.drill.load
    if load == "none":
        return []
    busiest = {
        link: max(seen.writes.values(), key=lambda write: write.count)
        for link, seen in sorted(history.traffic.items())
        if seen.writes and _protocol(target, link).silent_after_lost_reply
    }
    # A database's driver seldom has a timeout unless it is given one, so links inside the system go first.
    links = sorted(busiest, key=lambda link: (_protocol(target, link).usually_external, -busiest[link].count))
    stages = []
    for link in links:
        fault = DropReply(kind="drop_reply", link=link, match=busiest[link].match)
        name = f"silence after {_title(link, busiest[link])}"[:200]
        stage = Stage.model_validate({"name": name, "faults": [fault.model_copy(update=confined(target, link))]})
        stages.append(stage.model_copy(update={"duration": load.deadline + _SHORTEST}))
    return stages


def _in_order(waiting: list[Case]) -> Iterator[Stage]:
    """Each case makes those like it a little less urgent, so that a short budget is not spent on one write."""
    taken: Counter[str] = Counter()
    while waiting:
        case = min(waiting, key=lambda it: it.danger + sum(taken[trait] for trait in it.traits))
        waiting = [other for other in waiting if other is not case]
        taken.update(case.traits)
        yield case.stage


def _protocol(target: Target, link: str) -> Protocol:
    return PROTOCOLS[target.links[link].protocol]


def _what(match: Match) -> str:
    fields = dict.fromkeys(name for protocol in PROTOCOLS.values() for name in protocol.own_match_fields)
    return " ".join(filter(None, [getattr(match, name) for name in fields]))


def _title(link: str, write: Write) -> str:
    what = _what(write.match)
    # Statements that differ only late must not get one name.
    return f"{what if len(what) <= 48 else f'{what[:40].rstrip()}… {digest_of(what)[:4]}'} on {link}"


def _danger(target: Target, link: str, write: Write, jobs: int) -> int:
    what = _what(write.match).lower()
    return (
        _INTERNAL * (not _protocol(target, link).usually_external)
        + _NAMES_NO_EFFECT * (not any(name.lower().removesuffix("s") in what for name in target.effects))
        + _RARE * (write.count < jobs / 5)
        + _HOUSEKEEPING * what.startswith(("$js.api.", "_inbox."))
    )


def _faults(target: Target, link: str, write: Write) -> Iterator[tuple[str, str, Fault]]:
    protocol = _protocol(target, link)

    def aimed(fault: DropReply | Duplicate | Error) -> Fault:
        fields = {"match": write.match, "max_hits": _HITS, **confined(target, link)}
        return fault.model_copy(update=fields)

    if DropReply.outcome in protocol.outcomes:
        yield "lost reply", "", aimed(DropReply(kind="drop_reply", link=link))
    moments: dict[str, Moment] = {"crash after": "after_write", "crash before": "before_write"}
    for process in write.processes:
        for failure, moment in moments.items():
            trigger = Trigger(link=link, moment=moment, match=write.match)
            yield failure, process, ProcessFault(kind="kill", process=process, at=trigger)
    # A consumer's acknowledgement is harmless twice, and nothing answers it.
    if any(pattern.startswith(field.ack_prefixes) for _, field, pattern in write.match.patterns(protocol)):
        return
    if Duplicate.outcome in protocol.outcomes:
        yield "duplicate", "", aimed(Duplicate(kind="duplicate", link=link))
    if refusal := protocol.outcomes.get(Error.outcome):
        yield "error", "", aimed(Error(kind="error", link=link, status=503 if "status" in refusal.fields else None))


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:120] or "drill"
