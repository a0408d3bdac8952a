"""What every checker is given: the history, and the things derived from it that more than one checker needs."""

import math
from dataclasses import dataclass
from functools import cached_property

from drillyard.judge.history import stories
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.history.tallies import Tally, tally
from drillyard.judge.metrics.phase import Phase, Recovery, baseline_phase
from drillyard.judge.metrics.recovery import recovery
from drillyard.spec.drill import Stage


@dataclass(frozen=True)
class InjectedAttempt:
    attempt: Attempt
    phase: Phase
    recovery: Recovery


@dataclass(frozen=True)
class StageAnalysis:
    history: History
    index: int
    steps: stories.Steps | None

    @property
    def planned(self) -> Stage:
        return self.history.drill.stages[self.index]

    @cached_property
    def attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.history.attempts if attempt.stage == self.index]

    @cached_property
    def injected(self) -> list[InjectedAttempt]:
        """The attempts whose faults were injected."""
        return [self._analyse(attempt, attempt.injected.at) for attempt in self.attempts if attempt.injected]

    @property
    def last(self) -> InjectedAttempt | None:
        return self.injected[-1] if self.injected else None

    def _analyse(self, attempt: Attempt, start: float) -> InjectedAttempt:
        history = self.history
        end = attempt.lifted.at if attempt.lifted else max(history.through, start)
        watched = attempt.lifted is not None and attempt.lifted.why != "interrupted"
        if not watched and history.target.links:
            # Links go down with the injector. Jobs that its crash may have failed say nothing about the system.
            responses = [traffic.at.values for traffic in history.traffic.values()]
            end = max([start, *(float(at[at <= end].max(initial=start)) for at in responses)])
        jobs = history.log.between(
            min(history.earlier_faults_ended(attempt.stage, attempt.number), start), end
        ).counted()
        jobs = jobs[(jobs.due >= start) | ~(jobs.ended <= start)]
        jobs = jobs if watched else jobs.as_of(end)
        own, recovered = jobs[int(jobs.due.searchsorted(start)) :], recovery(history, attempt, math.inf)
        return InjectedAttempt(attempt, Phase(history, start, end, own, self.steps, jobs, recovered), recovered)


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
        return baseline_phase(self.history, self.steps)

    @cached_property
    def stages(self) -> list[StageAnalysis]:
        return [StageAnalysis(self.history, index, self.steps) for index in range(len(self.history.drill.stages))]

    @cached_property
    def tallies(self) -> list[Tally]:
        """One for each effect whose ledger was read."""
        history = self.history
        return [
            tally(history, name, effect, reading)
            for name, effect in history.target.effects.items()
            if (reading := history.final("effects", name)) and not reading.error
        ]

    def _a_stage_ended_by(self, *endings: str) -> bool:
        return any(attempt.lifted and attempt.lifted.why in endings for attempt in self.history.attempts)
