"""What the jobs that met no fault show: their calls, how long they take, and how many the machine can run."""

import math
from collections import Counter
from dataclasses import dataclass, field

from drillyard.explore import sites
from drillyard.explore.sites import Site
from drillyard.judge.checkers.interception import unreadable_links
from drillyard.judge.history import models
from drillyard.judge.history.calls import Calls, Operation, calls_by_job
from drillyard.judge.history.run import History
from drillyard.spec.protocols import PROTOCOLS

_SLOW = 5.0
_BUSY_AT_MOST = 0.7
_MOST_AT_ONCE = 32
_STALLED_FOR_EACH_BUSY = 4
"""A job spends most of a case waiting for its fault to end, and uses no processor then."""


@dataclass(frozen=True)
class Clean:
    sites: list[Site]
    counts: dict[int, Counter[Operation]]
    """For each entry of the `mix`, the most calls of each operation that one job made."""
    seconds: float
    """Of the slowest job."""
    trailing: float
    """The longest that a job's calls went on after its answer."""
    overhead: float
    """The seconds that a drill takes beside its jobs."""
    concurrency: int
    every: float
    untied: list[Operation]
    """Made about once a job or more, by a call that names no job."""

    unreadable: dict[str, str]
    """The links whose calls cannot be told apart, each with the reason."""
    by_proxy_variables: bool
    used: dict[int, models.Used] = field(default_factory=dict)
    """For each entry of the `mix`, what one job used of its models."""

    @property
    def slow(self) -> bool:
        return self.seconds >= _SLOW

    @property
    def mostly_waits(self) -> bool:
        """Then one more round costs more time than many more jobs do."""
        return self.slow and self.seconds > self.every * _STALLED_FOR_EACH_BUSY

    @staticmethod
    def of(history: History) -> "Clean":
        assert history.baseline and history.baseline_span and history.load
        jobs, by_job = history.jobs.counted(), calls_by_job(history)
        clean: list[tuple[int, Calls]] = [
            (entry + 1, by_job.get(job, []))
            for job, entry, ok in zip(history.ids(jobs), jobs.mix.tolist(), jobs.ok.tolist(), strict=True)
            if ok
        ]
        counts: dict[int, Counter[Operation]] = {}
        for entry, calls in clean:
            counts[entry] = counts.get(entry, Counter()) | Counter(operation for operation, _ in calls)
        started, ended = history.baseline_span
        slowest, cpu = float(jobs.latency.max()), (history.baseline.cpu_seconds or 0.0) / len(jobs)
        every = cpu / _BUSY_AT_MOST
        at_once = slowest / every if every else _MOST_AT_ONCE
        slow, ends = slowest >= _SLOW, zip(history.ids(jobs), jobs.ended.tolist(), strict=True)
        return Clean(
            sites.learn(clean, history.target),
            counts,
            slowest,
            max([0.0, *(call.at - end for job, end in ends for _, call in by_job.get(job, []) if not call.guessed)]),
            (history.closed.at if history.closed else ended) - ended + 1,
            min(max(math.ceil(max(at_once, 2 if slow else 4) * _STALLED_FOR_EACH_BUSY), 2), _MOST_AT_ONCE),
            round(every, 3),
            _untied(history, by_job.get(None, []), started, ended, len(jobs)),
            unreadable_links(history),
            history.intercepted_by == "proxy_variables",
            {entry: models.Used.by(models.uses(call for _, call in calls)) for entry, calls in clean},
        )


def _untied(history: History, calls: Calls, started: float, ended: float, jobs: int) -> list[Operation]:
    links = history.links
    made = Counter(
        operation
        for operation, call in calls
        if started <= call.at <= ended and (call.write or PROTOCOLS[links[operation.link].protocol].usually_external)
    )
    return [operation for operation, count in made.items() if count >= jobs / 2]
