"""What a link's traffic shows of retries and deadlines."""

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import History
from drillyard.judge.history.series import LinkTraffic
from drillyard.judge.metrics.base import Meter
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats.columns import MISSING, Floats, Positions
from drillyard.judge.wording import counted
from drillyard.spec.metrics import Metric

SLACK = 0.25
"""Seconds that a deadline may age between the sender's clock reading and the link's."""


class RequestsPerJob(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        history, link, jobs = phase.history, metric.name, phase.jobs
        traffic = history.traffic.get(link)
        if not len(jobs):
            return Estimate(None, note="there were no jobs to measure")
        if not traffic or not (traffic.requests.values.any() or len(traffic.job)):
            return Estimate(None, note=f"no request was seen on link {link}")
        if len(traffic.job) and not traffic.dropped.values.any():
            return Estimate.exactly(len(_sightings(traffic, jobs)[0]) / len(jobs))
        if history.first_rules:
            return Estimate.exactly(traffic.requests_between(phase.start, phase.end) / len(jobs))
        return _by_time(phase, traffic)


def _by_time(phase: Phase, traffic: LinkTraffic) -> Estimate:
    """The requests name no job, so those in a span of time are divided by the jobs that were sent in that span."""
    history, jobs = phase.history, phase.jobs
    start, end = phase.start, phase.end
    # Until the first jobs have ended, fewer requests are made than jobs are sent.
    if (steady := float(history.log.first_due + jobs.latency.max())) > start:
        next_fault = history.first_fault_at if start < history.first_fault_at else end
        start, end = steady, min(end + steady - start, max(next_fault, end))
    sent = len(history.log.between(start, end).counted())
    if not sent:
        return Estimate(None, note="the link's requests carry no job id, and the jobs outlasted the phase")
    return Estimate.exactly(traffic.requests_between(start, end) / sent)


class DeadlineOverruns(Meter):
    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        return _deadline_overruns(phase.history, metric.name, phase.jobs)[0]

    def offenders(self, phase: Phase, metric: Metric, threshold: float) -> Jobs:
        return _deadline_overruns(phase.history, metric.name, phase.jobs)[1]


def _deadline_overruns(history: History, link: str, jobs: Jobs) -> tuple[Estimate, Jobs]:
    """Requests that claim more time than their job has left, or than any earlier hop had; and their jobs."""
    traffic = history.traffic.get(link) or LinkTraffic()
    owner, at, claimed = _sightings(traffic, jobs)
    if np.isnan(claimed).all():
        header = history.target.links[link].deadline_header if link in history.target.links else "deadline"
        note = f"no request on link {link} carried {f'a {header} header' if len(owner) else 'a job id'}"
        return Estimate(None, note=note), jobs[:0]
    left = np.maximum(jobs.due[owner] + jobs.deadline - at, 0)
    over = claimed > np.fmin(left, _most_of_earlier_hops(history, link, jobs, owner, at)) + SLACK
    count, offenders = int(np.count_nonzero(over)), jobs[np.unique(owner[over])]
    if silent := int(np.count_nonzero(np.isnan(claimed))):
        return Estimate(
            count, count, count + silent, f"{counted(silent, 'request')} carried no deadline header"
        ), offenders
    if traffic.dropped.values[traffic.at.values >= jobs.due[0]].any():
        return Estimate(count, count, note=f"link {link} carried more requests than Drillyard could record"), offenders
    return Estimate.exactly(count), offenders


def _sightings(traffic: LinkTraffic, jobs: Jobs) -> tuple[Positions, Floats, Floats]:
    # Those from before the first job was due are skipped, which keeps a live window cheap.
    recent = np.flatnonzero(traffic.seen_at.values >= jobs.due[0] - SLACK) if len(jobs) else np.zeros(0, np.int64)
    owner = jobs.positions(traffic.job.values[recent])
    rows = recent[owner != MISSING]
    return owner[owner != MISSING], traffic.seen_at.values[rows], traffic.claimed.values[rows]


def _most_of_earlier_hops(history: History, link: str, jobs: Jobs, owner: Positions, at: Floats) -> Floats:
    """For each request, the longest deadline that its job had claimed on another link before it, or NaN.

    Links do not show which call made which. The longest is the one claim that is sure to cover the caller's.
    """
    others = [_sightings(traffic, jobs) for name, traffic in sorted(history.traffic.items()) if name != link]
    mine = (owner, at, np.full(len(owner), np.nan))
    owners, times, claims = (np.concatenate(column) for column in zip(mine, *others, strict=True))
    order = np.lexsort((times, owners))
    # Each job is lifted above those before it, so that one running maximum serves them all.
    claims = np.nan_to_num(claims[order].clip(0, jobs.deadline), nan=-1.0)
    lift = owners[order] * (jobs.deadline + 2)
    most = np.empty(len(order))
    most[order] = np.maximum.accumulate(claims + lift) - lift
    return np.where(most[: len(owner)] < -0.5, np.nan, most[: len(owner)])
