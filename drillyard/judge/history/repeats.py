"""Compares a job's writes with those of jobs that met no fault. See "Effects without a ledger" in docs/judging.md."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from drillyard.judge.history.calls import Calls, Operation
from drillyard.records.evidence import FREE_TEXT, Call

Subject = Operation | str
"""A write, or the name of the declared effect that it is."""
_UNDOES_OR_RECORDS = re.compile(
    r"refund|cancel|void|revers|compensat|rollback|undo|delete|log|alert|audit|dead", re.IGNORECASE
)
_Identity = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Difference:
    kind: Literal["duplicate", "omission", "perhaps_duplicate", "perhaps_omission", "perhaps_repeated_later"]
    subject: Subject
    why: str


def _writes(calls: Calls) -> dict[Subject, list[Call]]:
    found: defaultdict[Subject, list[Call]] = defaultdict(list)
    for operation, call in calls:
        if call.write and call.outcome in ("accepted", "unanswered") and not operation.runs_a_queue:
            found[call.effect or operation].append(call)
    return dict(found)


def _accepted(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.outcome == "accepted"]


def _varying(jobs: Sequence[Sequence[dict[str, str]]]) -> set[str]:
    """The fields whose values are not the same in every job."""
    names = {name for job in jobs for fields in job for name in fields}
    return {name for name in names if len({frozenset(fields.get(name) for fields in job) for job in jobs}) > 1}


def _is_a_front(subject: Subject, job: dict[Subject, list[Call]]) -> bool:
    """A tool whose result names what a later write made. That write is seen too, and settles what the tool did."""
    calls = job.get(subject, [])
    behind = [call for other, made in job.items() if other != subject for call in made if call.resource]
    return bool(calls) and all(
        call.match.tool
        and any(it.at > call.at and it.resource in (call.resource, *call.names.values()) for it in behind)
        for call in calls
    )


class Usual:
    """What the clean jobs of one kind do."""

    def __init__(self, jobs: Sequence[Calls]) -> None:
        written = [_writes(calls) for calls in jobs]
        subjects = dict.fromkeys(subject for job in written for subject in job)
        self._writes = {it: _UsualWrite([_accepted(job.get(it, [])) for job in written]) for it in subjects}
        self._fronts = {it for it in subjects if all(_is_a_front(it, job) for job in written)}

    def differences(self, calls: Calls, *, succeeded: bool) -> Iterator[Difference]:
        for it in self._differences(calls, succeeded=succeeded):
            if not (it.kind == "perhaps_duplicate" and it.subject in self._fronts):
                yield it

    def _differences(self, calls: Calls, *, succeeded: bool) -> Iterator[Difference]:
        written = _writes(calls)
        for subject, made in written.items():
            usual = self._writes.get(subject)
            # Background traffic is guessed to be the job's too, and has no fixed number.
            if not (all(call.guessed for call in made) and not (usual and usual.regular)):
                yield from (usual or _UsualWrite([])).repeats(subject, made)
        yield from self._done_elsewhere(written)
        others = [it for it, made in written.items() if it not in self._writes and _accepted(made)]
        for subject, usual in self._writes.items() if succeeded else ():
            made = written.get(subject, [])
            if usual.guessed and not usual.regular:
                continue
            if len(_accepted(made)) >= usual.fewest:
                if usual.lost_one([call for it, call in calls if call.write and (call.effect or it) == subject]):
                    yield Difference(
                        "perhaps_omission", subject, "it failed, and the job sent other values in its place"
                    )
            elif len(made) >= usual.fewest:
                yield Difference("perhaps_omission", subject, "the upstream never answered it")
            elif others:
                yield Difference("perhaps_omission", subject, f"it made {others[0]}, which may stand in for it")
            elif usual.may_be_a_cache and not isinstance(subject, str):
                yield Difference("perhaps_omission", subject, "the job went on without it, which is right for a cache")
            else:
                yield Difference("omission", subject, "")

    def _done_elsewhere(self, written: dict[Subject, list[Call]]) -> Iterator[Difference]:
        """A write whose answer was lost, and whose values then went to a call that clean jobs never make."""
        unheard = [(it, call) for it, made in written.items() for call in _accepted(made) if call.unheard]
        for other, made in written.items():
            if other not in self._writes and not _UNDOES_OR_RECORDS.search(str(other)):
                for subject, first in unheard:
                    if subject != other and any(_same_values(first, call) for call in _accepted(made)):
                        why = f"its reply was lost, and the job sent the same values to {other}, which accepted them"
                        yield Difference("perhaps_duplicate", subject, why)


class _UsualWrite:
    def __init__(self, jobs: list[list[Call]]) -> None:
        counts, makers = [len(calls) for calls in jobs], [calls for calls in jobs if calls]
        self.fewest, self._most = min(counts, default=0), max(counts, default=0)
        self.regular, self.guessed = self.fewest == self._most, any(it.guessed for job in jobs for it in job)
        self._volatile = _varying([[call.content for call in calls] for calls in makers])
        # An id that every job is told, such as an account's, names nothing that a write made.
        names = [[call.names for call in calls] for calls in makers]
        self._resource_names = _varying(names) if len(makers) > 1 else None
        every = [call for calls in makers for call in calls]
        self.may_be_a_cache = all(call.repeat == "overwrites" for call in every)
        unlike = self._volatile or any(call.names_job for call in every) or len({it.figures for it in every}) > 1
        shared = [{call.resource for call in calls} for calls in makers]
        self._not_resources = set.intersection(*shared) if len(makers) > 1 and unlike else set()
        self._allowed: Counter[_Identity] = Counter()
        for calls in makers:
            self._allowed |= Counter(map(self._identity, calls))

    def repeats(self, subject: Subject, made: list[Call]) -> Iterator[Difference]:
        made = [call for call in made if call.repeat != "changed_nothing"]
        if isinstance(subject, str):
            yield from self._judge(subject, made, max(self._most, 1), sure=self.regular)
            return
        alike: defaultdict[_Identity, list[Call]] = defaultdict(list)
        for call in made:
            alike[self._identity(call)].append(call)
        for identity, calls in alike.items():
            allowed = max(self._allowed[identity], 1)
            yield from self._judge(subject, calls, allowed, sure=self._surely_one_write(calls))
            # A retry may differ in a way that no clean job shows, such as a note that says "second try".
            near = [
                it
                for other, them in alike.items()
                if not self._allowed[other] and _near(identity, other)
                for it in them
            ]
            if near and self._allowed[identity] and len(calls) <= allowed and any(call.unheard for call in calls):
                yield from self._judge(subject, calls + near, allowed, sure=False)

    def lost_one(self, calls: list[Call]) -> bool:
        """Whether one of the usual writes was tried and never accepted. `calls` has the refused ones too."""
        tried, done = ({self._identity(call) for call in which} for which in (calls, _accepted(calls)))
        return self.regular and any(self._allowed[identity] for identity in tried - done)

    def _surely_one_write(self, calls: list[Call]) -> bool:
        unheard = any(call.unheard for call in calls)
        if not self.regular:
            return unheard and all(call.content == calls[0].content for call in calls)
        # Two messages whose texts vary by themselves look alike, and may say different things.
        texts = {frozenset(it for it in call.content.items() if it[0].endswith(FREE_TEXT)) for call in calls}
        return unheard or len(texts) < len(calls)

    def _judge(self, subject: Subject, calls: list[Call], allowed: int, *, sure: bool) -> Iterator[Difference]:
        if len(calls) <= allowed:
            return
        accepted = _accepted(calls)
        resources = [self._resource(call) for call in accepted]
        proof = ""
        if len(accepted) == len(calls) and all(resources):
            if len(set(resources)) <= allowed:
                return
            proof = (
                f"the upstream accepted it {len(accepted)} times, and named {len(set(resources))} different resources"
            )
        elif len(set(filter(None, resources))) > allowed:
            proof = f"the upstream named {len(set(filter(None, resources)))} different resources for it"
        elif _under_distinct_keys(calls) <= allowed:
            return
        elif _under_distinct_keys(accepted) > allowed and isinstance(subject, str):
            keys = "different idempotency keys" if any(call.key for call in accepted) else "no idempotency key"
            proof = f"the upstream accepted it {len(accepted)} times, with {keys}"
        elif len(accepted) > allowed and all(call.repeat == "adds" for call in accepted):
            changed = "the value" if calls[0].match.command else "a row"
            proof = f"the database committed it {len(accepted)} times, and each time it changed {changed}"
        elif all(call.repeat in ("harmless", "overwrites") for call in calls) and not isinstance(subject, str):
            return
        if any(call.unnamed for call in calls) and not isinstance(subject, str):
            proof = ""
        # Under one key, only the resource's own id is proof. Another id may be that of the request.
        if proof and sure and (all(call.resource for call in accepted) or _under_distinct_keys(calls) > allowed):
            yield Difference("duplicate", subject, proof)
        elif proof:
            yield Difference("perhaps_duplicate", subject, f"{proof}, but these may be different writes")
        else:
            why = f"the upstream got it {len(calls)} times, and its answers do not show whether it acted each time"
            yield Difference("perhaps_duplicate", subject, why)

    def _identity(self, call: Call) -> _Identity:
        return frozenset(field for field in call.content.items() if field[0] not in self._volatile)

    def _resource(self, call: Call) -> str:
        wanted = call.names.keys() if self._resource_names is None else self._resource_names
        own = None if call.resource in self._not_resources else call.resource
        return own or " ".join(value for name, value in sorted(call.names.items()) if name in wanted)


def _under_distinct_keys(calls: list[Call]) -> int:
    return len({call.key or id(call) for call in calls})


def _same_values(first: Call, later: Call) -> bool:
    """But for the address, which is one of the fields."""
    return first.at < later.at and len(first.content.items() & later.content.items()) >= max(len(first.content) - 1, 2)


def _near(one: _Identity, other: _Identity) -> bool:
    return len(one & other) >= max(len(one), len(other)) / 2
