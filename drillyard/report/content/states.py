"""The state map: which steps the jobs passed through, and where each one ended or got stuck."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from drillyard.judge.history import stories
from drillyard.judge.history.jobs import OK, OUTCOMES, TIMEOUT, UNSENT
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import MISSING, Flags, Positions
from drillyard.report import words
from drillyard.report.labels import JOB_OUTCOMES
from drillyard.spec.model import Model

MAX_STATES = 40
_MAX_ENDINGS = 4


class Ending(Model):
    text: str
    kind: Literal["ok", "failed", "stuck", "other"]
    jobs: int


class State(Model):
    name: str
    jobs: int
    repeated: int
    """The jobs that came here more than once."""
    endings: list[Ending]
    """How the jobs that got no further ended."""


class Transition(Model):
    source: int
    target: int
    """Positions in `states`."""
    jobs: int


class StateMap(Model):
    drawn_from: Literal["steps", "effects"]
    states: list[State]
    transitions: list[Transition]


@dataclass(frozen=True)
class _Visits:
    """Each job's visits are in the order in which it made them."""

    names: list[str]
    job: Positions
    state: Positions


def _step_visits(history: History, steps: stories.Steps) -> _Visits:
    order = np.argsort(np.where(np.isnan(steps.started), steps.ended, steps.started), kind="stable")
    codes, state, visits = np.unique(steps.step[order], return_inverse=True, return_counts=True)
    names = [history.texts[code] for code in codes]
    if len(names) > MAX_STATES:
        kept = np.argsort(-visits, kind="stable")[: MAX_STATES - 1]
        renumbered = np.full(len(names), len(kept))
        renumbered[kept] = np.arange(len(kept))
        names, state = [*(names[it] for it in kept), f"{len(names) - len(kept):,} less common steps"], renumbered[state]
    return _Visits(names, steps.job[order], state)


def _effect_visits(history: History) -> _Visits:
    """Without a log of steps, all that is known of a job's path is that it was accepted and which effects it had."""
    names, jobs = ["accepted"], [np.flatnonzero(history.jobs.accepted)]
    for name, effect in list(history.target.ledgers.items())[: MAX_STATES - 1]:
        reading = history.final("effects", name)
        if reading and not reading.error:
            owners = history.owners(effect, reading)
            owners = owners[owners != MISSING]
            names.append(f"effect {name}")
            # One row for each item of a list is not a second visit.
            jobs.append(np.unique(owners) if effect.each else owners)
    return _Visits(names, np.concatenate(jobs), np.repeat(np.arange(len(jobs)), [len(part) for part in jobs]))


def _dispositions(history: History) -> Positions:
    status = np.full(len(history.jobs), MISSING)
    source, reading = history.target.dispositions, history.final("dispositions", "dispositions")
    if source and reading and not reading.error:
        owners = history.owners(source, reading)
        status[owners[owners != MISSING]] = reading.codes["status"].values[owners != MISSING]
    return status


def _ending(outcome: int, state: str, disposition: str, jobs: int, *, late: bool) -> Ending:
    label = JOB_OUTCOMES[OUTCOMES[outcome]]
    name = label.in_state_map
    details = ", ".join(dict.fromkeys(words.truncate(it, 30) for it in (state, disposition) if it and it != name))
    text = f"{name} ({details})" if details else name
    if outcome == TIMEOUT and not disposition and not late:
        return Ending(text=f"stuck: {text}", kind="stuck", jobs=jobs)
    return Ending(text=text, kind=label.style, jobs=jobs)


def _endings(history: History, outcome_columns: list[Positions], here: Flags, *, late: bool) -> list[Ending]:
    columns = [column[here] for column in outcome_columns]
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, ranks = np.unique(column, return_inverse=True)
        key = key * len(values) + ranks
    _, firsts, counts = np.unique(key, return_index=True, return_counts=True)
    outcome, state, status = columns
    found = [
        _ending(int(outcome[row]), history.texts[state[row]], history.texts[status[row]], int(jobs), late=late)
        for row, jobs in zip(firsts, counts, strict=True)
    ]
    found.sort(key=lambda ending: (ending.kind != "stuck", -ending.jobs))
    if rest := found[_MAX_ENDINGS:]:
        found[_MAX_ENDINGS:] = [
            Ending(text="with other outcomes", kind="other", jobs=sum(ending.jobs for ending in rest))
        ]
    return found


def state_map(history: History) -> StateMap | None:
    jobs = history.jobs
    sent = np.flatnonzero(jobs.outcome != UNSENT)
    if not len(sent):
        return None
    steps = stories.steps(history)
    visits = _step_visits(history, steps) if steps and len(steps.job) else _effect_visits(history)
    job = np.concatenate([sent, visits.job])
    order = np.argsort(job, kind="stable")
    job, state = job[order], np.concatenate([np.zeros(len(sent), np.int64), visits.state + 1])[order]

    # States are ordered by their average position in the paths of the jobs that reached them.
    names = ["sent", *visits.names]
    seen = np.bincount(state, minlength=len(names))
    depth = np.bincount(state, np.arange(len(job)) - np.searchsorted(job, job), len(names)) / np.maximum(seen, 1)
    layout = [int(it) for it in np.argsort(depth, kind="stable") if seen[it]]
    new_position = np.zeros(len(names), np.int64)
    new_position[layout] = np.arange(len(layout))
    state, size = new_position[state], len(layout)

    moves = (job[1:] == job[:-1]) & (state[1:] != state[:-1])
    movers = np.unique((job[1:][moves] * size + state[:-1][moves]) * size + state[1:][moves])
    pairs, counts = np.unique(movers % (size * size), return_counts=True)
    last = np.full(len(jobs), MISSING)
    is_last = np.append(job[1:] != job[:-1], True)
    last[job[is_last]] = state[is_last]
    outcome_columns = [
        jobs.outcome.astype(np.int64),
        history.log.variable(jobs, "state").astype(np.int64),
        _dispositions(history),
    ]
    states = []
    for position, original in enumerate(layout):
        times, here = np.bincount(job[state == position]), last == position
        # A job that timed out in a state where others succeed is late, not stuck.
        late = bool((jobs.outcome[here] == OK).any())
        states.append(
            State(
                name=names[original],
                jobs=int(np.count_nonzero(times)),
                repeated=int(np.count_nonzero(times > 1)),
                endings=_endings(history, outcome_columns, here, late=late),
            )
        )
    return StateMap(
        drawn_from="steps" if steps and len(steps.job) else "effects",
        states=states,
        transitions=[
            Transition(source=pair // size, target=pair % size, jobs=count)
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
        ],
    )
