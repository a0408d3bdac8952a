"""Where a run stands, read from its evidence as that arrives."""

from collections import deque
from dataclasses import dataclass, field

from drillyard.judge import live
from drillyard.judge.history.run import History
from drillyard.records import evidence as r
from drillyard.records.result import Summary
from drillyard.report.words import seconds, share
from drillyard.spec.units import format_duration

_ENDINGS: dict[r.Ending, str] = {
    "completed": "faults lifted",
    "stop_condition": "stop condition met, faults lifted",
    "invariant": "invariant broken, faults lifted",
    "stopped": "stopped, faults lifted",
    "interrupted": "interrupted, faults lifted",
    "refused": "refused",
}


@dataclass
class Phase:
    name: str
    duration: float
    state: str = "waiting"
    started: float | None = None
    ended: float | None = None
    hits: dict[int, int] = field(default_factory=dict)

    def elapsed(self, now: float) -> float:
        return 0.0 if self.started is None else min(max((self.ended or now) - self.started, 0.0), self.duration)


def figures(summary: Summary) -> str:
    return (
        f"{summary.jobs} jobs, {share(summary.success_rate)} ok, p50 {seconds(summary.p50)}, p95 {seconds(summary.p95)}"
    )


class Progress:
    def __init__(self, opened: r.Opened) -> None:
        self.drill = drill = opened.drill
        self.baseline = Phase("baseline", drill.baseline)
        self.stages = [Phase(stage.name, stage.duration) for stage in drill.stages]
        self.doing = "preparing the target"
        self.window: Summary | None = None
        self.trend: deque[float] = deque(maxlen=40)
        """The window's p95, once a second."""
        self._history = History()
        self._trend_at = 0.0

    def measure(self) -> None:
        now = self._history.through
        if not now:
            return
        self.window = live.snapshot(self._history, now)
        if self.window.p95 is not None and now - self._trend_at >= 1:
            self._trend_at = now
            self.trend.append(self.window.p95)

    def add(self, record: r.Record) -> str | None:
        """Returns a line for the user where the record is news."""
        self._history.add(record)
        match record:
            case r.Opened():
                return f"{self.drill.name} on {self.drill.target_name}: run {record.run_id}, seed {record.seed}"
            case r.Note():
                if record.about == "queued":
                    self.doing = "queued"
                return f"{record.about}: {record.text}"
            case r.Baseline(ended=None):
                self.baseline.started, self.baseline.ended, self.baseline.state = record.started, None, "measuring"
                self.doing = "baseline"
                return f"baseline: measuring for {format_duration(self.drill.baseline)}"
            case r.Baseline():
                self.baseline.ended, self.baseline.state = record.ended, "done"
                self.doing = "judging the baseline"
            case r.OfAttempt():
                return self._add_to_stage(record)
            case r.Settled():
                self.doing = "judging"
                return f"records read {record.horizon:.1f} s after the load ended"
        return None

    def _add_to_stage(self, record: r.OfAttempt) -> str | None:
        phase, stage = self.stages[record.stage], self.drill.stages[record.stage]
        name = stage.name if record.attempt == 1 else f"{stage.name} (attempt {record.attempt})"
        match record:
            case r.Injected():
                phase.started, phase.ended, phase.state, phase.hits = record.at, None, "faults on", {}
                self.doing = name
                faults = ", ".join(map(str, stage.faults))
                return f"{name}: injected {faults} for {format_duration(stage.duration)}"
            case r.Hits():
                phase.hits[record.fault] = max(record.count, phase.hits.get(record.fault, 0))
            case r.Lifted() if phase.state != "rolling back":
                phase.ended, phase.state = record.at, "rolling back"
                self.doing = f"{name}, rolling back"
                return f"{name}: {_ENDINGS[record.why]}" + (f" ({record.detail})" if record.detail else "")
            case r.RolledBack():
                phase.state, self.doing = "recovering", f"{name}, watching for recovery"
                if record.leftovers:
                    return f"{name}: rollback left {'; '.join(record.leftovers)}"
                return f"{name}: rolled back, watching for recovery"
            case r.Verified():
                phase.state = "done"
                self.doing = "settling" if phase is self.stages[-1] else name
        return None
