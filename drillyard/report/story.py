"""One job's story: what was sent, what hit it, and what it caused, in order."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from pydantic import JsonValue

from drillyard.errors import Invalid
from drillyard.judge.history import stories
from drillyard.judge.history.run import History
from drillyard.report import words
from drillyard.spec.faults import LinkFault
from drillyard.spec.model import Model
from drillyard.spec.templates import as_text

Kind = Literal["sent", "request", "retry", "fault", "hit", "step", "effect", "repeat", "missing", "disposition", "end"]

_ENDINGS = {
    "ok": "ended ok",
    "failed": "failed",
    "unknown": "ended unknown to its caller",
    "timeout": "passed its deadline",
    "unsent": "was never sent",
    "pending": "has not ended",
    "orphan": "has no outcome, since Drillyard stopped watching it",
}


class Event(Model):
    after: float | None
    """Seconds since the job was due. Null where the system's record carries no time."""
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
        variables = ", ".join(f"{name} = {words.cut(as_text(value), 80)}" for name, value in self.variables.items())
        return f"due {self.phase}" + (f"; {variables}" if variables else "")

    def lines(self) -> list[str]:
        width = max(len(event.when) for event in self.events)
        events = [f"  {event.when:>{width}}  {event.text}" for event in self.events]
        return [words.plain(line) for line in (f"Job {self.job_id}, {self.caption}", *events)]

    def abridged(self, most: int = 30) -> "Story":
        """A long story loses its ordinary requests, then long runs of steps and, if that is not enough, its middle."""
        if len(self.events) <= most // 2:
            return self
        kept = [event for event in self.events if event.kind != "request"]
        runs = [(steps, list(run)) for steps, run in groupby(kept, lambda event: event.kind == "step")]
        events = _ends([event for steps, run in runs for event in (_ends(run, 2) if steps else run)], most // 2)
        if requests := len(self.events) - len(kept):
            events = [*events, Event(after=None, kind="gap", text=f"not shown: {words.count(requests, 'request')}")]
        return self.model_copy(update={"events": events})


def _ends(events: list[Event], keep: int) -> list[Event]:
    if len(events) <= 2 * keep + 1:
        return events
    gap = Event(after=None, kind="gap", text=f"… {len(events) - 2 * keep:,} more lines")
    return [*events[:keep], gap, *events[-keep:]]


def _phase(history: History, due: float) -> str:
    for attempt in reversed(history.attempts):
        if attempt.injected and attempt.injected.at <= due:
            during = attempt.lifted is None or due < attempt.lifted.at
            return f"{'in' if during else 'after'} stage {history.drill.stages[attempt.stage].name}"
    start, end = history.baseline_span or (0.0, 0.0)
    return "in the baseline" if start <= due < end else "before any fault"


_Told = Iterator[tuple[float | None, Kind, str]]


def _requests(history: History, facts: stories.Story) -> _Told:
    seen: set[tuple[str, str]] = set()
    for sighting in facts.sightings:
        earlier = [hit.on for hit in facts.hits if hit.at < sighting.at]
        # A job runs one statement many times in the ordinary way; a request to one path or subject, seldom.
        statement = (link := history.target.links.get(sighting.link)) and link.protocol == "postgres"
        retry = (sighting.link, sighting.on) in seen and (sighting.on in earlier if statement else bool(earlier))
        seen.add((sighting.link, sighting.on))
        where = f"on link {sighting.link}: {words.cut(sighting.on)}"
        yield (sighting.at, "retry", f"retried {where}") if retry else (sighting.at, "request", f"request {where}")


def _faults(history: History, facts: stories.Story) -> _Told:
    for hit in facts.hits:
        yield hit.at, "hit", f"fault hit: {history.drill.stages[hit.stage].faults[hit.fault]} ({words.cut(hit.on)})"
    if facts.outcome == "unsent":
        return
    end = facts.ended or facts.due + history.jobs.deadline
    own = {hit.at for hit in facts.hits}
    for attempt in history.attempts:
        stage = history.drill.stages[attempt.stage]
        if attempt.injected and facts.due < attempt.injected.at <= end:
            yield attempt.injected.at, "fault", f"stage {stage.name} began"
        # A dead or paused process touches every job in flight, though its hit names at most one.
        for fault, hits in zip(stage.faults, attempt.faults, strict=True):
            times = [] if isinstance(fault, LinkFault) else hits.at.values.tolist()
            yield from ((at, "hit", f"meanwhile: {fault}") for at in times if facts.due <= at <= end and at not in own)
        if attempt.lifted and facts.due < attempt.lifted.at <= end:
            yield attempt.lifted.at, "fault", f"the faults of stage {stage.name} were lifted"


def _steps(facts: stories.Story) -> _Told:
    for step in facts.steps:
        if step.started is None:
            yield step.ended, "step", f"step {step.step}"
        elif step.ended is None:
            yield step.started, "missing", f"step {step.step} began and did not end"
        else:
            yield step.started, "step", f"step {step.step} ({words.seconds(step.ended - step.started)})"


def _effects(history: History, facts: stories.Story) -> _Told:
    times: Counter[str] = Counter()
    for row in sorted(facts.effects, key=lambda row: (row.at is None, row.at or 0.0)):
        item = ", ".join(f"{column} = {words.cut(value, 80)}" for column, value in row.item.items())
        name = f"effect {row.effect}" + (f" ({item})" if item else "")
        times[name] += 1
        yield (row.at, "effect", name) if times[name] == 1 else (row.at, "repeat", f"{name} again: row {times[name]}")
    for name, effect in history.target.effects.items():
        reading = history.final("effects", name)
        if reading is None or reading.error:
            yield None, "missing", f"effect {name} was not read"
        elif all(row.effect != name for row in facts.effects):
            rule = " and ".join(
                f"{key} is {' or '.join([it] if isinstance(it, str) else it)}" for key, it in effect.when.items()
            )
            yield None, "missing", f"no row of effect {name}" + (f", which is due where {rule}" if rule else "")
    yield from ((None, "disposition", f"the system shows it as {status}") for status in facts.dispositions)


def _ends_of(facts: stories.Story) -> _Told:
    if facts.sent is not None and facts.outcome != "unsent":
        yield facts.sent, "sent", "sent" + (", and accepted" if facts.accepted else "")
    error = f": {words.cut(facts.error)}" if facts.error else ""
    yield facts.ended, "end", _ENDINGS[facts.outcome] + error


def job_story(history: History, job_id: str) -> Story:
    facts = stories.story(history, job_id)
    if facts is None:
        example = next(iter(history.ids(history.jobs[:1])), None)
        hint = f"its ids look like {example}" if example else "it sent none"
        raise Invalid(f"run {history.opened.run_id} has no job {job_id}: {hint}")
    told = [*_requests(history, facts), *_faults(history, facts), *_steps(facts), *_effects(history, facts)]
    # The sort is stable, so a request comes before the hit that shares its instant. Clocks of different hosts differ
    # a little, and nothing can precede the sending.
    told = sorted([*told, *_ends_of(facts)], key=lambda it: (it[1] != "sent", it[0] is None, it[0] or 0.0))
    return Story(
        job_id=job_id,
        due=facts.due,
        phase=_phase(history, facts.due),
        outcome=facts.outcome,
        variables=facts.variables,
        events=[Event(after=None if at is None else at - facts.due, kind=kind, text=text) for at, kind, text in told],
    )
