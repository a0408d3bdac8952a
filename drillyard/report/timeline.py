"""A run over time, in a bounded number of bins. Each bin keeps its extremes, so one slow job in a million shows."""

import itertools
import math

import numpy as np

from drillyard.judge.history.jobs import FAILED, Jobs
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import Floats
from drillyard.records.result import Result
from drillyard.report.labels import STAGE_ENDINGS
from drillyard.spec.model import Model

MAX_BINS = 300
_JOBS_PER_BIN = 4


class Phase(Model):
    name: str
    faults: list[str]
    """Empty for the baseline."""
    start: float
    end: float


class Mark(Model):
    at: float
    text: str


class ProbeSeries(Model):
    name: str
    at: list[float]
    lowest: list[float | None]
    highest: list[float | None]


class JobSeries(Model):
    """One entry for each bin. Jobs are binned by their scheduled start. Bin `n` begins at `n * width`."""

    width: float
    ok: list[int]
    failed: list[int]
    unknown: list[int]
    """Timed out, or with no definite answer."""
    median: list[float | None]
    slowest: list[float | None]


class Timeline(Model):
    """Times are seconds since `origin`."""

    origin: float
    length: float
    phases: list[Phase]
    hits: list[float]
    """The first hit in each bin."""
    stops: list[Mark]
    recoveries: list[Mark]
    jobs: JobSeries | None
    probes: list[ProbeSeries]


def _rounded(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.6g}") for value in values.tolist()]


def _round_width(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * step for step in (1, 2, 5, 10) if decade * step >= least)


def _job_series(jobs: Jobs, origin: float, length: float) -> JobSeries:
    spacing = float(jobs.due[-1] - jobs.due[0]) / len(jobs)
    width = _round_width(max(length / (MAX_BINS - 1), spacing * _JOBS_PER_BIN))
    # The allowance keeps evenly spaced jobs from falling on either side of an edge by rounding.
    bins = ((jobs.due - origin) / width + 1e-4).astype(np.int64)
    size = int(bins[-1]) + 1
    edges = np.searchsorted(bins, np.arange(size + 1))
    latencies = [jobs.latency[start:end] for start, end in itertools.pairwise(edges)]
    failed = (jobs.outcome == FAILED) & ~jobs.timed_out
    ok, refused, unknown = (
        np.bincount(bins[which], minlength=size).tolist()
        for which in (jobs.ok, failed, ~jobs.ok & ~failed & ~jobs.undecided)
    )
    return JobSeries(
        width=width,
        ok=ok,
        failed=refused,
        unknown=unknown,
        median=_rounded(np.array([np.median(part) if len(part) else np.nan for part in latencies])),
        slowest=_rounded(np.array([part.max() if len(part) else np.nan for part in latencies])),
    )


def _bin_starts(times: Floats, length: float) -> np.ndarray:
    """Given sorted times, the position of the first one in each bin."""
    return np.unique(np.clip(times / length * MAX_BINS, 0, MAX_BINS - 1).astype(np.int64), return_index=True)[1]


def _probe_series(history: History, origin: float, length: float) -> list[ProbeSeries]:
    series = []
    for name, samples in sorted(history.samples.items()):
        # A probe that was zero throughout shows nothing. One that could not be read is NaN, and is kept.
        if samples.value.any():
            firsts = _bin_starts(samples.at - origin, length)
            lowest, highest = (_rounded(extreme.reduceat(samples.value, firsts)) for extreme in (np.fmin, np.fmax))
            at = (samples.at[firsts] - origin).round(3).tolist()
            series.append(ProbeSeries(name=name, at=at, lowest=lowest, highest=highest))
    return series


def _last_moment(history: History, jobs: Jobs) -> float:
    records = [record for it in history.attempts for record in (it.injected, it.lifted, it.rolled_back, it.verified)]
    times = [record.at for record in records if record] + list(history.baseline_span or ())
    # With jobs, the chart ends with the load: a long wait for late effects would squeeze the stages.
    tails = [jobs.due[-1:]] if len(jobs) else [samples.at[-1:] for samples in history.samples.values()]
    return max([*times, *(float(time) for tail in tails for time in tail)], default=0.0)


def timeline(history: History, result: Result) -> Timeline | None:
    """None for a run that never began its baseline."""
    if history.baseline is None:
        return None
    jobs = history.jobs.counted()
    origin = min([history.baseline.started, *jobs.due[:1].tolist()])
    end = max(_last_moment(history, jobs), origin + 0.1)
    length = end - origin
    baseline_end = history.baseline.ended or end
    phases = [Phase(name="baseline", faults=[], start=history.baseline.started - origin, end=baseline_end - origin)]
    stops = [Mark(at=start - origin, text="interrupted") for start, _ in history.log.gaps()]
    recoveries = []
    for attempt in history.attempts:
        stage, lifted = history.drill.stages[attempt.stage], attempt.lifted
        if attempt.injected:
            name = stage.name if attempt.number == 1 else f"{stage.name}, attempt {attempt.number}"
            start, until = attempt.injected.at - origin, (lifted.at if lifted else end) - origin
            phases.append(Phase(name=name, faults=list(map(str, stage.faults)), start=start, end=until))
        if lifted and lifted.why != "completed":
            stops.append(Mark(at=lifted.at - origin, text=STAGE_ENDINGS[lifted.why].on_timeline))
        is_last = history.attempt(attempt.stage, attempt.number + 1) is None
        took = result.stages[attempt.stage].recovery_time if attempt.stage < len(result.stages) else None
        if lifted and is_last and took is not None:
            recoveries.append(Mark(at=lifted.at + took - origin, text="recovered"))
    if history.closed and history.closed.why == "stopped" and all(stop.text != "stopped" for stop in stops):
        stops.append(Mark(at=length, text="stopped"))
    hits = np.sort(np.concatenate([[], *(fault.at.values for it in history.attempts for fault in it.faults)])) - origin
    return Timeline(
        origin=origin,
        length=length,
        phases=phases,
        hits=hits[_bin_starts(hits, length)].round(3).tolist(),
        stops=sorted(stops, key=lambda mark: mark.at),
        recoveries=recoveries,
        jobs=_job_series(jobs, origin, length) if len(jobs) else None,
        probes=_probe_series(history, origin, length),
    )
