"""A run's progress, updated from each record of evidence as it arrives."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, assert_never

from drillyard.judge import live
from drillyard.judge.history.jobs import PENDING
from drillyard.judge.history.run import History
from drillyard.records import evidence as r
from drillyard.records.result import Result, Summary
from drillyard.report.labels import STAGE_ENDINGS
from drillyard.report.words import count, seconds, share
from drillyard.spec.faults import Fault
from drillyard.spec.units import format_duration

State = Literal["waiting", "measuring", "faults on", "rolling back", "recovering", "done"]


@dataclass
class Phase:
    name: str
    duration: float
    state: State = "waiting"
    started: float | None = None
    ended: float | None = None
    hits: dict[int, int] = field(default_factory=dict)
    jobs: int | None = None
    """With a counted load, it lasts until so many jobs have ended."""
    jobs_ended: int = 0
    faults: Sequence[Fault] = ()

    @property
    def length(self) -> str:
        return format_duration(self.duration) if self.jobs is None else count(self.jobs, "job")

    def elapsed(self, now: float) -> float:
        return 0.0 if self.started is None else min(max((self.ended or now) - self.started, 0.0), self.duration)


def figures(summary: Summary) -> str:
    latency = f"latency p50 {seconds(summary.p50)}, p95 {seconds(summary.p95)}"
    return f"{count(summary.jobs, 'job')}, {share(summary.success_rate)} succeeded, {latency}"


class Progress:
    def __init__(self, opened: r.Opened) -> None:
        self.drill = drill = opened.drill
        load = drill.counted
        self.baseline = Phase("baseline", drill.baseline, jobs=load.in_baseline if load else None)
        self.stages = [
            Phase(it.name, it.duration, jobs=load.jobs if load else None, faults=it.faults) for it in drill.stages
        ]
        self.activity = "preparing the target"
        self.window: Summary | None = None
        self.p95_history: deque[float] = deque(maxlen=40)
        """The window's p95, once a second."""
        self.history = History()
        self._p95_at = 0.0

    def measure(self) -> None:
        now = self.history.through
        if not now:
            return
        for phase in (self.baseline, *self.stages):
            if phase.jobs and phase.started and not phase.ended:
                phase.jobs_ended = int((self.history.log.between(phase.started, math.inf).outcome != PENDING).sum())
        self.window = live.snapshot(self.history, now)
        if self.window.p95 is not None and now - self._p95_at >= 1:
            self._p95_at = now
            self.p95_history.append(self.window.p95)

    @property
    def cases(self) -> tuple[int, int] | None:
        """In an exploration: how many cases have been tried, and how many are known."""
        if not (exploring := self.drill.exploring) or not exploring.total:
            return None
        stage = self.stages[0]
        return exploring.decided + self._cases_in_round * stage.jobs_ended // (stage.jobs or 1), exploring.total

    @property
    def _cases_in_round(self) -> int:
        return len({fault.only_job for fault in self.drill.stages[0].faults}) if self.drill.tries_cases else 0

    def add(self, record: r.Record) -> str | None:
        """Returns a line to print, if the record is one that the user should hear about."""
        line = self._add(record)
        if not (exploring := self.drill.exploring) or isinstance(record, r.Note):
            return line
        if exploring.role == "learn":
            self.activity = "running the program once, to see what it connects to"
        elif exploring.role == "watch":
            self.activity = "watching the calls of jobs that meet no fault"
        elif exploring.role == "cases":
            self.activity = f"trying {count(self._cases_in_round, 'case')} in one drill"
        else:
            self.activity = f"confirming: {self.drill.stages[0].name}"
        return f"run {record.run_id}: {self.activity}" if isinstance(record, r.Opened) else None

    def ending(self, result: Result) -> str | None:
        """The line to print when this drill, which is one of several, has ended."""
        if not (exploring := self.drill.exploring):
            return f"{result.drill}: {result.verdict}" + (f": {result.reason}" if result.reason else "")
        found = exploring.role == "confirm" and result.findings
        return f"FOUND: {self.drill.stages[0].name}: {result.reason}" if found else None

    def _add(self, record: r.Record) -> str | None:
        self.history.add(record)
        match record:
            case r.Opened():
                return f"{self.drill.name} on {self.drill.target_name}: run {record.run_id}, seed {record.seed}"
            case r.Note():
                if record.about == "queued":
                    self.activity = "waiting for another run to release the target"
                return f"{record.about}: {record.text}"
            case r.Baseline(ended=None):
                self.baseline.started, self.baseline.ended, self.baseline.state = record.started, None, "measuring"
                self.activity = "measuring the baseline"
                return f"baseline: measuring the system without faults for {self.baseline.length}"
            case r.Baseline():
                self.baseline.ended, self.baseline.state = record.ended, "done"
                self.activity = "checking that the baseline is healthy"
            case r.OfAttempt():
                return self._add_to_stage(record)
            case r.Settled():
                self.activity = "working out the verdict"
                waited = f"finished waiting for late effects, {record.horizon:.1f} s after the load ended"
                return waited if record.horizon else None
            case (
                r.Intents()
                | r.Outcomes()
                | r.Sample()
                | r.Traffic()
                | r.Intercepted()
                | r.Rows()
                | r.Census()
                | r.FollowedUp()
                | r.Closed()
            ):
                pass
            case _:
                assert_never(record)
        return None

    def _add_to_stage(self, record: r.OfAttempt) -> str | None:
        phase, stage = self.stages[record.stage], self.drill.stages[record.stage]
        name = stage.name if record.attempt == 1 else f"{stage.name} (attempt {record.attempt})"
        match record:
            case r.Injected():
                phase.started, phase.ended, phase.state, phase.hits = record.at, None, "faults on", {}
                self.activity = name
                faults = ", ".join(map(str, stage.faults))
                return f"{name}: injected {faults} for {phase.length}"
            case r.Hits():
                phase.hits[record.fault] = max(record.count, phase.hits.get(record.fault, 0))
            case r.Lifted() if phase.state != "rolling back":
                phase.ended, phase.state = record.at, "rolling back"
                self.activity = f"{name}, rolling back"
                detail = f" ({record.detail})" if record.detail else ""
                all_ended = self.drill.counted and record.why == "completed"
                return (
                    f"{name}: {'its jobs have ended' if all_ended else STAGE_ENDINGS[record.why].clause}{detail}; "
                    "rolling back"
                )
            case r.RolledBack():
                phase.state, self.activity = "recovering", f"{name}, watching for recovery"
                if record.leftovers:
                    return f"{name}: could not undo every fault: {'; '.join(record.leftovers)}"
                return f"{name}: faults removed{'' if self.drill.counted else '; watching for the system to recover'}"
            case r.Verified():
                phase.state = "done"
                self.activity = "waiting for late effects" if phase is self.stages[-1] else name
        return None
