"""Everything that the evidence holds about one job, and about the steps of all."""

from dataclasses import dataclass

import numpy as np
from pydantic import JsonValue

from drillyard.judge.history.jobs import OUTCOMES
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.history.tallies import row_owners
from drillyard.judge.stats.columns import MISSING, Codes, Floats, Positions
from drillyard.records.evidence import ANSWER_IS, EXIT_STATUS, OUTPUT, Section
from drillyard.spec.sources import Effect, JobSource


@dataclass(frozen=True)
class JobHit:
    at: float
    stage: int
    fault: int
    on: str


@dataclass(frozen=True)
class JobSighting:
    at: float
    link: str
    on: str
    deadline: float | None
    content: int


@dataclass(frozen=True)
class EffectRow:
    effect: str
    at: float | None
    item: dict[str, str]
    """The row's `each` columns."""


@dataclass(frozen=True)
class StepRow:
    step: str
    started: float | None
    ended: float | None


@dataclass(frozen=True)
class Story:
    job_id: str
    due: float
    sent: float | None
    ended: float | None
    outcome: str
    accepted: bool
    error: str
    exit_status: str
    output: str
    answer: str
    variables: dict[str, JsonValue]
    hits: list[JobHit]
    sightings: list[JobSighting]
    effects: list[EffectRow]
    steps: list[StepRow]
    dispositions: list[str]


@dataclass(frozen=True)
class Steps:
    """The step rows of this run's jobs. A time that a row lacks is NaN."""

    job: Positions
    """In `History.jobs`."""
    step: Codes
    """In `History.texts`."""
    started: Floats
    ended: Floats


def steps(history: History) -> Steps | None:
    source, reading = history.target.steps, history.final("steps", "steps")
    if not source or not reading or reading.error:
        return None
    owners = history.owners(source, reading)
    own = owners != MISSING
    return Steps(
        owners[own], reading.codes["step"].values[own], reading.time("started")[own], reading.time("ended")[own]
    )


def story(history: History, job_id: str) -> Story | None:
    """None if the run has no such job."""
    number, texts, target = history.log.number_of(job_id), history.texts, history.target
    found = np.flatnonzero(history.jobs.number == number)
    if not len(found):
        return None
    job = history.jobs[found]

    def rows(section: Section, name: str, source: JobSource | None) -> list[tuple[Reading, int]]:
        reading = history.final(section, name)
        if not source or not reading:
            return []
        key = history.keys(source)[found[0]]
        own = (reading.codes["key"].values == key) & (key != MISSING)
        if isinstance(source, Effect):
            own |= row_owners(history, source, reading) == found[0]
        return [(reading, int(row)) for row in np.flatnonzero(own)]

    hits = [
        JobHit(float(fault.at.values[row]), attempt.stage, place, texts[fault.on.values[row]])
        for attempt in history.attempts
        for place, fault in enumerate(attempt.faults)
        for row in np.flatnonzero(fault.job.values == number)
    ]
    sightings = [
        JobSighting(
            float(seen.seen_at.values[row]),
            link,
            texts[seen.on.values[row]],
            _known(seen.claimed.values[row]),
            int(seen.content.values[row]),
        )
        for link, seen in history.traffic.items()
        for row in np.flatnonzero(seen.job.values == number)
    ]
    variables = {name: int(history.log.variable(job, name)[0]) for name in history.log.variable_names()}
    return Story(
        job_id=job_id,
        due=float(job.due[0]),
        sent=_known(job.sent[0]),
        ended=_known(job.ended[0]),
        outcome=OUTCOMES[job.outcome[0]],
        accepted=bool(job.accepted[0]),
        error=texts[history.log.errors(job)[0]],
        exit_status=texts[history.log.variable(job, EXIT_STATUS)[0]],
        output=texts[history.log.variable(job, OUTPUT)[0]],
        answer=texts[history.log.variable(job, ANSWER_IS)[0]],
        variables={name: texts.value(code) for name, code in variables.items() if code != MISSING},
        hits=sorted(hits, key=lambda hit: hit.at),
        sightings=sorted(sightings, key=lambda sighting: sighting.at),
        effects=[
            EffectRow(name, _known(read.time("at")[row]), {it: texts[read.codes[it].values[row]] for it in effect.each})
            for name, effect in target.ledgers.items()
            for read, row in rows("effects", name, effect)
        ],
        steps=[
            StepRow(texts[read.codes["step"].values[row]], *(_known(read.time(it)[row]) for it in ("started", "ended")))
            for read, row in rows("steps", "steps", target.steps)
        ],
        dispositions=[
            texts[read.codes["status"].values[row]]
            for read, row in rows("dispositions", "dispositions", target.dispositions)
        ],
    )


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
