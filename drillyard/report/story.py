"""One job's story: what was sent, what hit it, and what it caused, in order."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from pydantic import JsonValue

from drillyard.errors import Invalid
from drillyard.judge.history import stories
from drillyard.judge.history.calls import Calls, calls_by_job
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import MISSING
from drillyard.report import words
from drillyard.report.labels import JOB_OUTCOMES
from drillyard.report.turns import turn_text
from drillyard.spec.model import Model
from drillyard.spec.templates import as_text

_OUTPUT_LINES = 5
_SAME_CALL = 0.5
Kind = Literal[
    "sent", "request", "retry", "turn", "fault", "hit", "step", "effect", "repeat", "missing", "disposition", "end"
]


class Event(Model):
    after: float | None
    """Seconds since the job's scheduled start. Null where the system's record carries no time."""
    kind: Kind | Literal["gap"]
    text: str

    @property
    def when(self) -> str:
        return "" if self.after is None else f"{self.after:+.3f} s"


class Story(Model):
    job_id: str
    due: float
    phase: str
    outcome: str
    variables: dict[str, JsonValue]
    events: list[Event]

    @property
    def caption(self) -> str:
        variables = ", ".join(
            f"{name} = {words.truncate(as_text(value), 80)}" for name, value in self.variables.items()
        )
        return f"scheduled {self.phase}" + (f"; {variables}" if variables else "")

    def lines(self) -> list[str]:
        width = max(len(event.when) for event in self.events)
        events = [f"  {event.when:>{width}}  {event.text}" for event in self.events]
        heading = [f"Job {self.job_id}, {self.caption}", "Times count from the job's scheduled start."]
        return [words.printable(line) for line in (*heading, *events)]

    def abridged(self, limit: int = 30) -> "Story":
        """Shortens a long story: drops ordinary requests, then long series of steps and, if need be, the middle."""
        if len(self.events) <= limit // 2:
            return self
        kept = [event for event in self.events if event.kind != "request"]
        runs = [(steps, list(run)) for steps, run in groupby(kept, lambda event: event.kind == "step")]
        events = _without_middle(
            [event for steps, run in runs for event in (_without_middle(run, 2) if steps else run)], limit // 2
        )
        if requests := len(self.events) - len(kept):
            events = [
                *events,
                Event(after=None, kind="gap", text=f"not shown: {words.count(requests, 'other request')}"),
            ]
        return self.model_copy(update={"events": events})


def _without_middle(events: list[Event], keep: int) -> list[Event]:
    if len(events) <= 2 * keep + 1:
        return events
    gap = Event(after=None, kind="gap", text=f"… {len(events) - 2 * keep:,} lines not shown")
    return [*events[:keep], gap, *events[-keep:]]


def _phase(history: History, due: float) -> str:
    for attempt in reversed(history.attempts):
        if attempt.injected and attempt.injected.at <= due:
            during = attempt.lifted is None or due < attempt.lifted.at
            return f"{'in' if during else 'after'} stage {history.drill.stages[attempt.stage].name}"
    start, end = history.baseline_span or (0.0, 0.0)
    return "in the baseline" if start <= due < end else "before any fault"


_Events = Iterator[tuple[float | None, Kind, str]]


def other_requests(history: History, facts: stories.Story, told: Calls) -> Iterator[tuple[stories.JobSighting, bool]]:
    """The job's requests that are not among `told`, each with whether it is a retry.

    A retry repeats a request that a fault made fail, or has the same body as one that a fault hit.
    """
    stages = history.drill.stages
    failed = [hit for hit in facts.hits if stages[hit.stage].faults[hit.fault].fails_a_call]
    seen: set[tuple[str, str, int]] = set()
    for sighting in _not_told(facts, told):
        same = (sighting.link, sighting.on, sighting.content)
        hit_before = any(hit.at < sighting.at and hit.on.endswith(sighting.on) for hit in facts.hits)
        failures = [hit for hit in failed if hit.at < sighting.at and hit.on.endswith(sighting.on)]
        failed = [hit for hit in failed if hit not in failures[:1]]
        retry = bool(failures) or (hit_before and sighting.content != MISSING and same in seen)
        seen.add(same)
        yield sighting, retry


def _requests(history: History, facts: stories.Story, turns: Calls) -> _Events:
    for sighting, retry in other_requests(history, facts, turns):
        where = f"on link {sighting.link}: {words.truncate(sighting.on)}"
        yield (sighting.at, "retry", f"retried {where}") if retry else (sighting.at, "request", f"request {where}")


def _not_told(facts: stories.Story, turns: Calls) -> list[stories.JobSighting]:
    """Without those that are told from the fuller record of their call."""
    rest = list(facts.sightings)
    for operation, call in turns:
        if near := [it for it in rest if it.link == operation.link and abs(it.at - call.at) < _SAME_CALL]:
            rest.remove(min(near, key=lambda it: abs(it.at - call.at)))
    return rest


def _faults(history: History, facts: stories.Story) -> _Events:
    for hit in facts.hits:
        yield (
            hit.at,
            "hit",
            f"fault hit: {history.drill.stages[hit.stage].faults[hit.fault]} ({words.truncate(hit.on)})",
        )
    if facts.outcome == "unsent":
        return
    end = facts.ended or facts.due + history.jobs.deadline
    own = {hit.at for hit in facts.hits}
    for attempt in history.attempts:
        stage = history.drill.stages[attempt.stage]
        if attempt.injected and facts.due < attempt.injected.at <= end:
            yield attempt.injected.at, "fault", f"the faults of stage {stage.name} were switched on"
        # A killed or paused process can affect every running job, although its hit names at most one.
        for fault, hits in zip(stage.faults, attempt.faults, strict=True):
            times = [] if fault.blast_radius.traffic else hits.at.values.tolist()
            yield from (
                (at, "hit", f"fault hit while this job was running: {fault}")
                for at in times
                if facts.due <= at <= end and at not in own
            )
        if attempt.lifted and facts.due < attempt.lifted.at <= end:
            yield attempt.lifted.at, "fault", f"the faults of stage {stage.name} were switched off"


def _steps(facts: stories.Story) -> _Events:
    for step in facts.steps:
        if step.started is None:
            yield step.ended, "step", f"step {step.step}"
        elif step.ended is None:
            yield step.started, "missing", f"step {step.step} started and never finished"
        else:
            yield step.started, "step", f"step {step.step} took {words.seconds(step.ended - step.started)}"


def _effects(history: History, facts: stories.Story) -> _Events:
    times: Counter[str] = Counter()
    for row in sorted(facts.effects, key=lambda row: (row.at is None, row.at or 0.0)):
        item = ", ".join(f"{column} = {words.truncate(value, 80)}" for column, value in row.item.items())
        name = f"effect {row.effect}" + (f" ({item})" if item else "")
        times[name] += 1
        if times[name] == 1:
            yield row.at, "effect", f"{name} happened"
        else:
            yield row.at, "repeat", f"{name} happened again ({times[name]} times so far)"
    for name, effect in history.target.ledgers.items():
        reading = history.final("effects", name)
        if reading is None or reading.error:
            yield None, "missing", f"effect {name} is unknown: its ledger was not read"
        elif all(row.effect != name for row in facts.effects):
            rule = " and ".join(
                f"{key} is {' or '.join([it] if isinstance(it, str) else it)}" for key, it in effect.when.items()
            )
            yield (
                None,
                "missing",
                f"effect {name} is not in its ledger" + (f" (required only if {rule})" if rule else ""),
            )
    yield from (
        (None, "disposition", f"the system's own records mark this job as {status}") for status in facts.dispositions
    )


def _start_and_end(facts: stories.Story) -> _Events:
    if facts.sent is not None and facts.outcome != "unsent":
        yield facts.sent, "sent", "job sent" + (", and the system accepted it" if facts.accepted else "")
    for line in facts.output.splitlines()[-_OUTPUT_LINES:]:
        yield facts.ended, "step", f"printed: {words.truncate(line)}"
    if facts.exit_status and not facts.error:
        yield facts.ended, "step", f"the program ended with {facts.exit_status}"
    if facts.answer == "wrong":
        yield facts.ended, "missing", "its answer is wrong"
    error = f": {words.truncate(facts.error)}" if facts.error else ""
    yield facts.ended, "end", JOB_OUTCOMES[facts.outcome].in_story + error


def job_story(history: History, job_id: str) -> Story:
    facts = stories.story(history, job_id)
    if facts is None:
        example = next(iter(history.ids(history.jobs[:1])), None)
        hint = f"this run's job ids look like {example}" if example else "this run sent no jobs"
        raise Invalid(f"run {history.opened.run_id} has no job {job_id}: {hint}")
    turns = [it for it in calls_by_job(history).get(job_id, []) if it[1].use or it[1].match.tool]
    told: _Events = ((call.at, "turn", turn_text(operation, call)) for operation, call in turns)
    events = [
        *_requests(history, facts, turns),
        *told,
        *_faults(history, facts),
        *_steps(facts),
        *_effects(history, facts),
    ]
    # The sort is stable, so a request comes before a hit with the same time. Sending always comes first, because
    # another host's clock may be slightly behind.
    events = sorted([*events, *_start_and_end(facts)], key=lambda it: (it[1] != "sent", it[0] is None, it[0] or 0.0))
    return Story(
        job_id=job_id,
        due=facts.due,
        phase=_phase(history, facts.due),
        outcome=facts.outcome,
        variables=facts.variables,
        events=[Event(after=None if at is None else at - facts.due, kind=kind, text=text) for at, kind, text in events],
    )
