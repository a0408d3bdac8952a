"""What a drill of an exploration shows about each of its cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from drillyard.explore.cases import Case
from drillyard.explore.rounds import aimed_at
from drillyard.judge.checkers.analysis import Analysis, InjectedAttempt
from drillyard.judge.checkers.registry import run_checkers
from drillyard.judge.history import models
from drillyard.judge.history.calls import Calls, calls_by_job
from drillyard.judge.history.jobs import OUTCOMES, TIMEOUT, Jobs
from drillyard.judge.history.run import History
from drillyard.records.result import Finding
from drillyard.spec.faults import Fault

_RECENT_CALLS = 3
_SLOWER_BY_FACTOR, _SLOWER_BY_SECONDS = 4, 2.0

FindCase = Callable[[int, Sequence[Fault]], Case | None]
"""By an entry of the `mix`, and faults that name no job."""


@dataclass(frozen=True)
class Trial:
    """One case, on one job."""

    case: Case
    run_id: str
    finished: bool
    """The job ended while Drillyard was watching."""
    hits: list[int]
    """Of each fault, if it had its full effect."""
    outcome: str = ""
    calls: Calls = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    disturbed: bool = False
    """Another case killed a replica that was working on its job."""

    @property
    def used(self) -> models.Used:
        return models.Used.by(models.uses(call for _, call in self.calls))

    @property
    def left_unanswered(self) -> bool:
        """Whether an upstream never answered one of its writes."""
        return any(call.write and call.outcome == "unanswered" and call.expects_answer for _, call in self.calls)

    @property
    def calls_of_the_site(self) -> Calls:
        """From the call that the fault was aimed at."""
        site = self.case.site
        return [each for each in self.calls if each[0] == site.operation][site.place - 1 :]


@dataclass(frozen=True)
class Round:
    trials: list[Trial]
    findings: list[Finding]
    """Those that name no job."""
    doubts: list[str]
    """Those that concern every case."""
    strained: bool
    """Jobs that met no fault went wrong, or they were very slow while a case went wrong."""
    harm_with_no_fault: list[Finding]
    new_links: list[str]
    """Those that interception made, and that the target lacks."""


def jobs_since(history: History, start: float) -> Jobs:
    """Those of a stage that began then, in the order in which its faults count them."""
    jobs = history.jobs[history.jobs.due >= start]
    return jobs[jobs.generator == jobs.generator.min(initial=1 << 30)]


def cases_by_place(history: History, find: FindCase) -> dict[int, tuple[Case | None, list[int]]]:
    """For each job of the stage that a fault is aimed at, counting from 0: its case, and its faults' positions."""
    faults, mix = history.drill.stages[0].faults, history.load.mix if history.load else []
    indexes: defaultdict[int, list[int]] = defaultdict(list)
    for index, fault in enumerate(faults):
        indexes[(fault.only_job or 1) - 1].append(index)
    return {
        place: (find(mix[place % len(mix)] if mix else 0, [aimed_at(faults[index], None) for index in own]), own)
        for place, own in indexes.items()
    }


def read(history: History, find: FindCase, clean_seconds: float) -> Round:
    run = Analysis(history)
    last = run.stages[0].last
    if last is None or not history.load:
        return Round([], [], [], False, [], [])
    said, calls = run_checkers(run), calls_by_job(history)
    jobs = jobs_since(history, last.phase.start)
    ids = history.ids(jobs)
    # An interrupted round still counts for the jobs that ended before it was.
    finished = (jobs.outcome <= TIMEOUT) & (jobs.ended <= last.phase.end)
    indexes = cases_by_place(history, find)
    trials = []
    for place, (case, own) in indexes.items():
        hits = [0 if last.deliveries[index].problem else last.attempt.hits[index] for index in own]
        if case and place < len(ids):
            job = ids[place]
            # What a job does after Drillyard has refused its call for the cap says nothing about its case.
            capped = models.was_capped(call for _, call in calls.get(job, []))
            trial = Trial(
                case,
                history.opened.run_id,
                bool(finished[place]) and not capped,
                hits,
                OUTCOMES[jobs.outcome[place]],
                calls.get(job, []),
                [it for it in said.of(Finding) if job in it.jobs and (not capped or it.kind == "runaway")],
                [doubt.text for doubt in said.doubts if job in doubt.jobs],
                case.lane == "crashes"
                and _met_another_kill(history, last, own, calls.get(job, []), float(jobs.ended[place])),
            )
            trials.append(trial)
        elif case:
            trials.append(Trial(case, history.opened.run_id, False, hits))
    clean = np.array([place not in indexes for place in range(len(ids))], np.bool_) & finished
    others = set(history.ids(history.jobs)) - {ids[place] for place in indexes if place < len(ids)}
    # A kill of a shared process may harm any job.
    shared = any(trial.case.kills and not history.target.is_job_process(trial.case.kills) for trial in trials)
    bystanders = [finding for finding in said.of(Finding) if others.intersection(finding.jobs)]
    slow = jobs.latency > max(clean_seconds * _SLOWER_BY_FACTOR, clean_seconds + _SLOWER_BY_SECONDS)
    # Slowness casts doubt on harm, and none on a case that held.
    slow &= any(trial.findings or trial.doubts for trial in trials) or bool(said.of(Finding))
    own_problems = Counter(delivery.problem for delivery in last.deliveries)
    return Round(
        trials,
        [finding for finding in said.of(Finding) if not finding.jobs],
        [
            doubt.text
            for doubt in said.doubts
            if not (doubt.jobs or own_problems[doubt.text] or (doubt.stage is not None and not last.attempt.completed))
        ],
        not shared and (bool(bystanders) or bool((clean & (~jobs.ok | slow)).any())),
        [] if shared else bystanders,
        list(history.found_links),
    )


def _met_another_kill(history: History, last: InjectedAttempt, own: list[int], calls: Calls, ended: float) -> bool:
    """A job is taken to be inside a replica if one of its last few calls came from there."""
    faults, hits = history.drill.stages[0].faults, last.attempt.faults
    own_kill = hits[own[0]].at.values.min(initial=np.inf)
    for index in (index for index, fault in enumerate(faults) if index not in own and fault.ends_a_process):
        for at, on in zip(hits[index].at.values.tolist(), hits[index].on.values.tolist(), strict=True):
            # After its own kill, a job is in no replica until it is taken up again.
            since = own_kill if own_kill < at else -np.inf
            recent = [call for _, call in calls if since < call.at <= at <= ended][-_RECENT_CALLS:]
            if any(call.replica and history.texts[on].startswith(call.replica) for call in recent):
                return True
    return False
