"""One job as a sequence diagram: who called whom, where the fault hit, and what came of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from drillyard.judge.checkers.statements import MOST_NAMED
from drillyard.judge.history import stories
from drillyard.judge.history.calls import calls_by_job
from drillyard.judge.history.run import History
from drillyard.records.evidence import Call
from drillyard.records.result import Finding
from drillyard.report import words
from drillyard.report.story import Story, other_requests
from drillyard.report.turns import answer_text
from drillyard.spec.faults import Fault, LinkFault
from drillyard.spec.model import Model

_ALL_CALLS_UP_TO, _MOST_CALLS, _MOST_NOTES = 12, 30, 20
_HIT_BEFORE_ITS_CALL = 0.002
"""A call and a hit on its request are dated a moment apart, in either order."""
Kind = Literal["call", "retry", "reply", "lost", "spoiled", "done", "harm", "fault", "note", "end"]
_FROM_THE_STORY: dict[str, Kind] = {
    "hit": "fault",
    "effect": "done",
    "repeat": "harm",
    "missing": "note",
    "disposition": "note",
    "end": "end",
}
_ANSWERS = {"accepted": "OK", "refused": "an error", "uncommitted": "not committed"}


class Lane(Model):
    name: str
    role: str


class Step(Model):
    kind: Kind
    text: str
    detail: str = ""
    lanes: tuple[int, int] | None = None
    """From one lane to another for an arrow, the same lane twice for a box on it, and null for the whole width."""


class Sequence(Model):
    lanes: list[Lane]
    steps: list[Step]


@dataclass
class _Exchange:
    at: float
    link: str
    what: str
    call: Call | None = None
    subject: str = ""
    """What a finding about it is called."""
    retry: bool = False
    faults: list[Fault] = field(default_factory=list)
    earlier: list[Call] = field(default_factory=list)
    """The same write, as the upstream accepted it before."""

    @property
    def caller(self) -> str:
        return words.caller(self.call.process if self.call else None)

    @property
    def notable(self) -> bool:
        return bool(self.faults or self.retry or self.earlier or (self.call and self.call.effect))


def _exchanges(history: History, facts: stories.Story) -> tuple[list[_Exchange], set[float]]:
    """In order, and the times of the hits that they account for."""
    calls = calls_by_job(history).get(facts.job_id, [])
    found = [_Exchange(call.at, it.link, it.what, call, call.effect or str(it)) for it, call in calls]
    found += [_Exchange(it.at, it.link, it.on, retry=retry) for it, retry in other_requests(history, facts, calls)]
    found.sort(key=lambda it: it.at)
    placed = set()
    for hit in facts.hits:
        fault = history.drill.stages[hit.stage].faults[hit.fault]
        before = [it for it in found if it.link == fault.subject and it.at <= hit.at + _HIT_BEFORE_ITS_CALL]
        # Calls can overlap, and the record of one says if a fault spoiled it.
        spoiled = [it for it in before if it.call and _spoiled(it.call) and not it.faults] * fault.fails_a_call
        if isinstance(fault, LinkFault) and before:
            (spoiled[0] if spoiled else before[-1]).faults.append(fault)
            placed.add(hit.at)
    alike: dict[object, list[_Exchange]] = {}
    for each in found:
        if each.call:
            same = alike.setdefault((each.link, each.what, frozenset(each.call.content.items())), [])
            each.retry = bool(same) and _failed(same[-1], facts, each.at)
            each.earlier = [it.call for it in same if it.call and it.call.write and it.call.outcome == "accepted"]
            same.append(each)
    return found, placed


def _spoiled(call: Call) -> bool:
    return call.unheard or call.outcome == "injected"


def _failed(exchange: _Exchange, facts: stories.Story, by: float) -> bool:
    assert exchange.call
    interrupted = exchange.call.write and any(exchange.at <= hit.at < by for hit in facts.hits)
    return interrupted or _spoiled(exchange.call) or exchange.call.outcome == "refused"


def _what_the_upstream_did(exchange: _Exchange, duplicated: set[str]) -> tuple[Kind, str, str]:
    """Only a finding makes a repeat a harm."""
    call, earlier = exchange.call, exchange.earlier
    assert call
    if call.resource and any(it.resource == call.resource for it in earlier) and exchange.subject not in duplicated:
        return "done", "Recognised the repeat", "It gave the first result again."
    if earlier and exchange.subject in duplicated:
        return "harm", "Carried out again", f"That makes {len(earlier) + 1} times, for one job."
    return "done", "Accepted it again" if earlier else "Carried out", f"effect {call.effect}" if call.effect else ""


def _steps(exchange: _Exchange, caller: int, link: int, duplicated: set[str]) -> Iterator[Step]:
    call, what, back = exchange.call, words.truncate(exchange.what, 120), (link, caller)
    if call and call.queue == "delivers":
        yield Step(kind="call", text=f"delivers: {what}", lanes=back)
    elif exchange.retry:
        yield Step(kind="retry", text=f"Sends it again: {what}", lanes=(caller, link))
    else:
        yield Step(kind="call", text=what, lanes=(caller, link))
    if call and call.write and call.outcome == "accepted":
        kind, text, detail = _what_the_upstream_did(exchange, duplicated)
        yield Step(kind=kind, text=text, detail=detail, lanes=(link, link))
    injected = "injected by Drillyard: " + ", ".join(dict.fromkeys(fault.kind for fault in exchange.faults))
    detail = injected * bool(exchange.faults)
    if any(isinstance(fault, LinkFault) and fault.outcome == "lose" for fault in exchange.faults):
        yield Step(kind="lost", text="The reply is lost", detail=detail, lanes=back)
    elif call and call.use and call.use.fault:
        yield Step(kind="spoiled", text=answer_text(call), detail=detail, lanes=back)
    elif call and call.outcome == "injected":
        yield Step(kind="spoiled", text="The call fails before it arrives", detail=detail, lanes=back)
    elif call and call.gave_up_at:
        yield Step(kind="lost", text="The reply is too late, and the caller gives up", detail=detail, lanes=back)
    elif call and call.unheard:
        yield Step(kind="spoiled", text="The caller does not get this answer", detail=detail, lanes=back)
    else:
        if exchange.faults:
            yield Step(kind="fault", text="A fault hits this call", detail=detail, lanes=(link, link))
        if call and call.expects_answer and call.queue != "delivers":
            text = answer_text(call) if call.use or call.match.tool else _ANSWERS.get(call.outcome, "no answer came")
            yield Step(kind="lost" if call.outcome == "unanswered" else "reply", text=text, lanes=back)


def _shown(exchanges: list[_Exchange]) -> set[int]:
    """Of many calls, those that a fault touched or that were repeated, and an agent's turns."""
    if len(exchanges) <= _ALL_CALLS_UP_TO:
        return set(range(len(exchanges)))
    touched = {(it.link, it.what) for it in exchanges if it.notable}
    ranks = {
        place: (not it.faults, not it.notable)
        for place, it in enumerate(exchanges)
        if (it.link, it.what) in touched or (it.call and (it.call.use or it.call.match.tool))
    }
    return set(sorted(ranks, key=ranks.__getitem__)[:_MOST_CALLS]) or set(range(_ALL_CALLS_UP_TO))


def _lanes(history: History, exchanges: list[_Exchange]) -> dict[tuple[str, str], Lane]:
    lanes = {("caller", it.caller): Lane(name=it.caller, role="makes the calls") for it in exchanges}
    for link in dict.fromkeys(it.link for it in exchanges):
        model = any(it.call and it.call.use for it in exchanges if it.link == link)
        protocol = history.links[link].protocol if link in history.links else ""
        lanes["link", link] = Lane(name=link, role="model" if model else f"{protocol} service".strip())
    return lanes or {("caller", ""): Lane(name="your system", role="no call of this job was seen")}


def job_sequence(history: History, story: Story, findings: list[Finding]) -> Sequence:
    """`findings` are the run's."""
    facts = stories.story(history, story.job_id)
    assert facts
    duplicates = [it for it in findings if it.kind == "duplicate"]
    duplicated = {it.subject for it in duplicates if story.job_id in it.jobs}
    ledger_repeats_harm = duplicated or any(len(it.jobs) >= MOST_NAMED for it in duplicates)
    exchanges, placed = _exchanges(history, facts)
    shown = _shown(exchanges)
    lanes = _lanes(history, [exchanges[place] for place in sorted(shown)])
    number = {key: place for place, key in enumerate(lanes)}
    timed: list[tuple[float | None, list[Step]]] = [
        (it.at - facts.due, list(_steps(it, number["caller", it.caller], number["link", it.link], duplicated)))
        if place in shown
        else (it.at - facts.due, [])
        for place, it in enumerate(exchanges)
    ]
    told = {at - facts.due for at in placed}
    events = [it for it in story.events if it.kind in _FROM_THE_STORY and not (it.kind == "hit" and it.after in told)]
    for event in sorted(events, key=lambda it: it.kind not in ("end", "repeat", "missing"))[:_MOST_NOTES]:
        kind = "done" if event.kind == "repeat" and not ledger_repeats_harm else _FROM_THE_STORY[event.kind]
        timed.append((event.after, [Step(kind=kind, text=event.text[:1].upper() + event.text[1:])]))
    timed.sort(key=lambda it: (it[0] is None, it[0] or 0.0))
    steps: list[Step] = []
    for drawn, run in groupby((own for _, own in timed), bool):
        parts = list(run)
        left_out = Step(kind="note", text=f"… {words.count(len(parts), 'other call')}")
        steps += [step for part in parts for step in part] if drawn else [left_out]
    return Sequence(lanes=list(lanes.values()), steps=steps)
