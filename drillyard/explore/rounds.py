"""The drills of an exploration: one that watches, rounds of many cases, and one case alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, takewhile
from typing import Any

from drillyard.explore.cases import Case, slug
from drillyard.explore.clean import Clean
from drillyard.spec.drill import WATCH, Drill, Exploring, Load, Stage
from drillyard.spec.faults import Fault, LinkFault
from drillyard.spec.target import Target

LEARNED_DEADLINE = 600.0
"""As the pattern's deadline, it stands for one that follows from the clean jobs."""
CLEAN_JOBS = 2
_SHORTEST_DEADLINE, _DEADLINE_FACTOR = 30.0, 5
_MOST_ENTRIES = 5
_TIME_TO_RETRY = 2.0
_MOST_SPEED_UP, _TIME_TO_GET_BUSY = 3, 0.2
_CASES_FOR_EACH_CLEAN_JOB = 8


def watch(pattern: Drill, target: Target, *, in_turn: bool) -> Drill:
    assert isinstance(pattern.load, Load)
    mix, tenants = target.job.mix if target.job else [], target.limits.tenants
    ranked = sorted(range(len(mix)), key=lambda it: (bool(tenants and mix[it].tenant not in tenants), -mix[it].weight))
    entries = [index + 1 for index in ranked[:_MOST_ENTRIES]]
    load = Load.model_construct(
        jobs=max(pattern.load.jobs or 0, CLEAN_JOBS) * max(len(entries), 1),
        concurrency=1 if in_turn else min(pattern.load.concurrency or CLEAN_JOBS, CLEAN_JOBS),
        deadline=pattern.load.deadline,
        mix=entries,
        **_caps(pattern.load),
    )
    fields = {"name": WATCH, "load": load, "stages": [], "exploring": Exploring(role="watch")}
    return pattern.model_copy(update=fields)


def _caps(load: Load) -> dict[str, Any]:
    return {"max_spend": load.max_spend, "max_tokens": load.max_tokens, "max_model_calls": load.max_model_calls}


def aimed_at(fault: Fault, job: int | None) -> Fault:
    if isinstance(fault, LinkFault):
        return fault.model_copy(update={"job": job})
    assert fault.at
    return fault.model_copy(update={"at": fault.at.model_copy(update={"job": job})})


@dataclass(frozen=True)
class Rounds:
    pattern: Drill
    target: Target
    clean: Clean
    easing: int = 1
    """The load is divided by this, after a round has overloaded the system."""
    kill_easing: int = 1
    """The same, for rounds that kill shared processes."""

    @property
    def _asked(self) -> Load:
        assert isinstance(self.pattern.load, Load)
        return self.pattern.load

    @property
    def deadline(self) -> float:
        if self._asked.deadline != LEARNED_DEADLINE:
            return self._asked.deadline
        return max(_SHORTEST_DEADLINE, float(math.ceil(_DEADLINE_FACTOR * self.clean.seconds)))

    @property
    def _every(self) -> float:
        return self._gap(self.clean.every * self.easing)

    def _gap(self, seconds: float) -> float:
        return round(max(seconds, self._asked.every, 1 / self._asked.rate), 3)

    def concurrency(self, cases: Sequence[Case]) -> int:
        if any(case.lane == "in turn" for case in cases):
            return 1
        most = max((self._asked.concurrency or self.clean.concurrency) // self.easing, 1)
        killed = {case.kills for case in cases if case.lane == "crashes"}
        if not killed:
            return most
        # A kill of a process's only replica would end every job that is in it.
        spare = sum(self.target.processes[name or ""].replicas for name in killed) - 1
        return max(min(most, spare // 2, self.target.limits.replicas_down or most) // self.kill_easing, 1)

    def seconds(self, cases: Sequence[Case]) -> float:
        """About how long a round of these takes."""
        each = [min(self.clean.seconds * 2 + case.waits, self.deadline) for case in cases]
        spread = max(len(each) * self._every, (sum(each) - max(each)) / self.concurrency(cases))
        return self.clean.overhead + spread + max(each) + self._linger

    @property
    def _linger(self) -> float:
        trailing = self.clean.trailing
        return max(self._asked.linger, round(2 * trailing + _TIME_TO_RETRY, 1) if trailing else 0.0)

    def jobs(self, cases: Sequence[Case]) -> int:
        return len(self._placed(cases)) + CLEAN_JOBS * any(case.kills for case in cases)

    def round(self, cases: Sequence[Case], progress: Exploring) -> Drill:
        """Clean jobs run among the cases. They show what a job does by itself, and whether the system is overloaded."""
        placed = self._placed(cases)
        faults = [aimed_at(it, job) for job, (case, _) in enumerate(placed, 1) if case for it in case.faults]
        # A kill may hit the clean jobs too. With no ledger, some must be known to be untouched.
        killing = any(case.kills and not self.target.is_job_process(case.kills) for case in cases)
        first = len(list(takewhile(lambda it: it[0] is None, placed))) * (killing and not self.target.ledgers)
        load = self._load(len(placed), first, [entry for _, entry in placed], self.concurrency(cases), self._every)
        return self._drill("explore/cases", "cases", load, faults, self._paced(progress))

    def _paced(self, progress: Exploring) -> Exploring:
        """The clean jobs' processor time includes a cold start and the idle processes, so it is often too high."""
        soonest = self._gap(min(self.clean.every / _MOST_SPEED_UP, _TIME_TO_GET_BUSY))
        return progress.model_copy(update={"soonest": soonest if self.easing == 1 else None})

    def alone(self, case: Case, progress: Exploring) -> Drill:
        """It is also the drill that the user keeps."""
        # Slow jobs run side by side, to halve the wait.
        side_by_side = self.clean.slow and case.lane == "together" and self.concurrency([case]) > CLEAN_JOBS
        if side_by_side or (self.target.limits.share and not case.kills):
            count = len(self._placed([case]))
            load = self._load(count, 0, [case.site.entry], min(self.concurrency([case]), count), 0.0)
            faults = [aimed_at(fault, CLEAN_JOBS + 1) for fault in case.faults]
        else:
            load, faults = self._load(1, CLEAN_JOBS, [case.site.entry], 1, 0.0), list(case.faults)
        drill = self._drill(slug(case.name), case.name, load, faults, progress)
        return drill.model_copy(update={"hypothesis": f"The system withstands this: {case.name}."})

    def _placed(self, cases: Sequence[Case]) -> list[tuple[Case | None, int]]:
        """Each job's case, if it has one, and its entry of the `mix`."""
        entries = list(dict.fromkeys(case.site.entry for case in cases))
        placed: list[tuple[Case | None, int]] = [(None, entry) for entry in entries for _ in range(CLEAN_JOBS)]
        more = cycle(entries)
        for number, case in enumerate(cases, 1):
            placed.append((case, case.site.entry))
            if number % _CASES_FOR_EACH_CLEAN_JOB == 0 and number < len(cases):
                placed.append((None, next(more)))
        hit = Counter(link for case in cases for link in {fault.watched_link for fault in case.faults})
        needed = math.ceil(round(max(hit.values()) / (self.target.limits.share or 1), 9))
        return placed + [(None, next(more)) for _ in range(needed - len(placed))]

    def _load(self, jobs: int, in_baseline: int, entries: list[int], concurrency: int, every: float) -> Load:
        return Load.model_construct(
            jobs=jobs,
            baseline_jobs=in_baseline,
            concurrency=concurrency if concurrency > 1 else None,
            every=every,
            linger=self._linger,
            deadline=self.deadline,
            mix=entries if any(entries) else [],
            **_caps(self._asked),
        )

    def _drill(self, name: str, stage: str, load: Load, faults: list[Fault], progress: Exploring) -> Drill:
        fields = {"load": load, "stages": [Stage(name=stage, faults=faults)], "exploring": progress}
        return self.pattern.model_copy(update={"name": name, **fields})
