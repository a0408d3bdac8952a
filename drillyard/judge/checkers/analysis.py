"""What every checker is given: the history, and the things derived from it that more than one checker needs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drillyard.judge.history import attribution, models, stories
from drillyard.judge.history.delivery import Delivery, delivery
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.history.tallies import Tally, tallies
from drillyard.judge.metrics.phase import Phase, Recovery, baseline_phase
from drillyard.judge.metrics.recovery import recovery
from drillyard.judge.stats.columns import MISSING, Codes, Flags
from drillyard.spec.drill import Stage
from drillyard.spec.faults import LinkFault


@dataclass(frozen=True)
class InjectedAttempt:
    attempt: Attempt
    phase: Phase
    recovery: Recovery
    deliveries: list[Delivery]
    """One for each fault."""

    @property
    def tested(self) -> bool:
        return not any(it.problem for it in self.deliveries)


@dataclass(frozen=True)
class StageAnalysis:
    run: "Analysis"
    index: int

    @property
    def planned(self) -> Stage:
        return self.run.history.drill.stages[self.index]

    @cached_property
    def attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.run.history.attempts if attempt.stage == self.index]

    @cached_property
    def injected(self) -> list[InjectedAttempt]:
        """The attempts whose faults were injected."""
        return [self._analyse(attempt, attempt.injected.at) for attempt in self.attempts if attempt.injected]

    @property
    def last(self) -> InjectedAttempt | None:
        return self.injected[-1] if self.injected else None

    def _analyse(self, attempt: Attempt, start: float) -> InjectedAttempt:
        run, history = self.run, self.run.history
        end = attempt.lifted.at if attempt.lifted else max(history.through, start)
        watched = attempt.lifted is not None and attempt.lifted.why != "interrupted"
        if not watched and history.target.links:
            # Links go down with the injector. Jobs that its crash may have failed say nothing about the system.
            responses = [traffic.at.values for traffic in history.traffic.values()]
            end = max([start, *(float(at[at <= end].max(initial=start)) for at in responses)])
        if history.first_rules:
            earliest = min(history.earlier_faults_ended(attempt.stage, attempt.number), start)
            jobs = history.log.between(earliest, end).counted()
            jobs = jobs[(jobs.due >= start) | ~(jobs.ended <= start)]
        else:
            jobs = history.jobs[run.touched_by == history.attempts.index(attempt)].counted()
        jobs = jobs if watched else jobs[jobs.due < end].as_of(end)
        share = self.planned.treated_share
        treated = attribution.treated(history, jobs, share)
        jobs, control = (jobs[treated], jobs[~treated]) if share else (jobs, None)
        own, recovered = jobs[jobs.due >= start] if history.first_rules else jobs, recovery(history, attempt, math.inf)
        hit = own[np.isin(own.number, attempt.jobs_hit)]
        phase = Phase(history, start, end, own, run.steps, jobs, recovered, hit, control, share, lambda: run.tallies)
        healthy = run.baseline.jobs if run.baseline else own[:0]
        deliveries = [delivery(history, attempt, index, own, healthy) for index in range(len(attempt.faults))]
        return InjectedAttempt(attempt, phase, recovered, deliveries)


@dataclass(frozen=True)
class Analysis:
    """Each part is computed once, when a checker first asks for it. None of it depends on what a checker said."""

    history: History

    @property
    def confidence(self) -> float | None:
        return None if self.history.drill.confidence == "none" else self.history.drill.confidence

    @cached_property
    def any_injected(self) -> bool:
        return any(attempt.injected for attempt in self.history.attempts)

    @cached_property
    def stopped_by_rule(self) -> bool:
        """A stop condition or a broken invariant ended a stage."""
        return self._a_stage_ended_by("stop_condition", "invariant")

    @cached_property
    def stopped_by_person(self) -> bool:
        closed = self.history.closed
        run_stopped = closed is not None and closed.why == "stopped"
        return self._a_stage_ended_by("stopped") or (run_stopped and not self.stopped_by_rule)

    @property
    def records_expected(self) -> bool:
        """The run got far enough for the system's records to be judged."""
        return self.any_injected or self.history.settled is not None

    @property
    def settled(self) -> bool:
        """The system had its time to finish, so a row that is missing now will stay missing."""
        settled = self.history.settled
        return settled is not None and not settled.problems and not self.stopped_by_person

    @cached_property
    def steps(self) -> stories.Steps | None:
        return stories.steps(self.history)

    @cached_property
    def baseline(self) -> Phase | None:
        phase = baseline_phase(self.history, self.steps)
        return phase and replace(phase, tallies=lambda: self.tallies)

    @cached_property
    def touched_by(self) -> Codes:
        return attribution.touched_by(self.history)

    @cached_property
    def clean(self) -> Flags:
        """The jobs that succeeded, and that no fault can have touched."""
        history, jobs = self.history, self.history.jobs
        clean = jobs.ok.copy()
        for attempt in history.attempts:
            faults = history.drill.stages[attempt.stage].faults
            confined = all(
                fault.goes_by_job if isinstance(fault, LinkFault) else history.target.is_job_process(fault.subject)
                for fault in faults
            )
            clean &= ~np.isin(jobs.number, attempt.jobs_hit)
            if attempt.injected and not confined:
                clean &= jobs.ended < attempt.injected.at
        return np.asarray(clean & ~self.capped)

    @cached_property
    def capped(self) -> Flags:
        """The jobs of which Drillyard refused a call to a model, because the run had spent all that it may."""
        jobs = (
            job for job, calls in models.model_calls_by_job(self.history).items() if job and models.was_capped(calls)
        )
        return np.isin(np.arange(len(self.history.jobs)), self.history.positions(jobs))

    @cached_property
    def late(self) -> dict[str, Flags]:
        """For each answer that the follow-up can get, the jobs for which it got that answer."""
        history, answers = self.history, self.history.followed_up.jobs if self.history.followed_up else {}
        flags = {answer: np.zeros(len(history.jobs), np.bool_) for answer in ("ok", "failed", "unfinished", "unknown")}
        for answer, position in zip(answers.values(), history.positions(answers).tolist(), strict=True):
            if position != MISSING:
                flags[answer][position] = True
        return flags

    @cached_property
    def stages(self) -> list[StageAnalysis]:
        return [StageAnalysis(self, index) for index in range(len(self.history.drill.stages))]

    @cached_property
    def tallies(self) -> list[Tally]:
        return tallies(self.history)

    def _a_stage_ended_by(self, *endings: str) -> bool:
        return any(attempt.lifted and attempt.lifted.why in endings for attempt in self.history.attempts)
