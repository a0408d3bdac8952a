"""How much a job uses its models and its tools."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.wording import counted
from drillyard.records.evidence import Call
from drillyard.spec.metrics import Metric

Sum = Callable[[list[Call]], tuple[float, str]]
"""What is known of the sum over some calls, and why the rest is unknown."""


def model_calls(calls: list[Call]) -> tuple[float, str]:
    return sum(call.use is not None for call in calls), ""


def tool_calls(calls: list[Call]) -> tuple[float, str]:
    """A tool inside the program crosses no link, and is known only by the model's asking for it."""
    asked: Counter[str | None] = Counter()
    for call in calls:
        asked[call.job] += len(call.use.asks_for) if call.use else 0
    return (asked | Counter(call.job for call in calls if call.match.tool)).total(), ""


def tokens(calls: list[Call]) -> tuple[float, str]:
    counts = [call.use.tokens for call in calls if call.use]
    unknown = f"{counted(counts.count(None), 'call')} to a model gave no usage" * (None in counts)
    return sum(filter(None, counts)), unknown


def dollars(calls: list[Call]) -> tuple[float, str]:
    used = [call.use for call in calls if call.use]
    unpriced = [
        f"the price of model {it.model} is unknown: add it to the target's `prices`"
        for it in used
        if it.dollars is None
    ]
    return sum(it.dollars or 0.0 for it in used), tokens(calls)[1] or next(iter(unpriced), "")


class PerJob(Meter):
    def __init__(self, total: Sum, *, of_tools: bool = False) -> None:
        self._total, self._of_tools = total, of_tools

    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        history, jobs = phase.history, phase.jobs
        calls = [call for link in history.traffic.values() for call in link.model_calls.values()]
        if self._of_tools:
            calls += [call for link in history.traffic.values() for call in link.calls.values() if call.match.tool]
        if not (calls and len(jobs)):
            return Estimate(
                None, note="there were no jobs to measure" if calls else "no link saw a call to a model or a tool"
            )
        ids, last = set(history.ids(jobs)), float(np.fmin(jobs.ended, jobs.due + jobs.deadline).max())
        own = [call for call in calls if call.job in ids]
        nobodys = [call for call in calls if call.job is None and jobs.due.min() <= call.at <= last]
        (most, unknown), least = self._total(own + nobodys), self._total(own)[0]
        if any(traffic.calls_dropped for traffic in history.traffic.values()):
            unknown = "the calls came too fast to be recorded"
        # The phases of a counted load do not overlap, so a call that names no job is still the phase's.
        least = most if history.drill.counted and phase.control is None else least
        if unknown:
            return Estimate(None, least / len(jobs), note=unknown)
        if least == most:
            return Estimate.exactly(most / len(jobs))
        value = self._total(own + [call for call in nobodys if phase.start <= call.at <= phase.end])[0]
        note = "some calls name no job, so they may be another phase's; a load with `jobs` keeps the phases apart"
        return Estimate(value / len(jobs), least / len(jobs), most / len(jobs), note)
