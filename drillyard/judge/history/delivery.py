"""Whether a fault was really tested: it must hit, have its full effect, and reach a job."""

from dataclasses import dataclass

import numpy as np

from drillyard.judge.history.jobs import Jobs
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.history.series import FaultHits, LinkTraffic
from drillyard.judge.stats.columns import MISSING
from drillyard.judge.wording import counted, listed, seconds
from drillyard.records.evidence import Unread
from drillyard.spec.faults import Fault, LinkFault
from drillyard.spec.faults.host import Restart
from drillyard.spec.protocols import BYTE_OUTCOMES, PROTOCOLS, WAITING_OUTCOMES

_UNREAD: dict[Unread, str] = {
    "tls": "was encrypted with TLS",
    "http2": "was HTTP/2",
    "upgrade": "had switched to another protocol, such as WebSocket",
    "other": "was not in the link's `protocol`",
    "event_stream": "was an event stream that began before the stage",
    "redis": "was Redis",
    "amqp": "was AMQP",
    "kafka": "was Kafka",
    "other_servers": "named other servers, to which its clients may have moved",
    "nats_cluster": "was NATS, whose clients may have moved to another server of the cluster",
}
_NOTICEABLE = 0.02
"""Seconds. A job that waited for a fault is at least this much slower."""


@dataclass(frozen=True)
class Delivery:
    problem: str = ""
    """Why the fault was not tested."""
    cut_short: int = 0
    reach_unknown: bool = False
    """The link cannot tell whether the traffic that was hit belonged to a job."""


def delivery(history: History, attempt: Attempt, index: int, jobs: Jobs, baseline: Jobs) -> Delivery:
    """Of one of the attempt's faults. `jobs` are the attempt's."""
    stage, hits = history.drill.stages[attempt.stage], attempt.faults[index]
    fault = stage.faults[index]
    if not hits.count:
        why = _why_no_hit(history, attempt, fault)
        return Delivery(f"the {fault} hit nothing in stage {stage.name}, so that fault was not tested{why}")
    if isinstance(fault, Restart) and attempt.lifted and f"{fault}: " in attempt.lifted.detail:
        return Delivery(f"stage {stage.name} was not tested in full: {attempt.lifted.detail}")
    if history.first_rules or not (attempt.injected and attempt.lifted and isinstance(fault, LinkFault)):
        return Delivery()
    needs = history.relative_delay(fault) or fault.needs_seconds
    last_start = attempt.lifted.at - needs
    late = int(np.count_nonzero(hits.at.values > last_start)) if needs else 0
    if late == hits.count or last_start < attempt.injected.at:
        return Delivery(
            f"the {fault} was not tested in stage {stage.name}: it needs {seconds(needs)} to have its full effect, "
            f"and the stage ended sooner after each of its {counted(hits.count, 'hit')}; make the stage longer",
            hits.count,
        )
    if not history.load or _names_a_job(history, attempt, fault, hits):
        return Delivery(cut_short=late)
    if _reached_no_job(history, fault, hits, jobs, baseline, needs):
        return Delivery(
            f"the {fault} reached no job in stage {stage.name}, so it shows nothing about how jobs cope: it hit only "
            f"traffic that carries no job's id, such as {history.texts[hits.on.values[-1]]}, and no job waited for "
            "it or failed; aim it at calls that jobs make",
            late,
        )
    return Delivery(cut_short=late, reach_unknown=True)


def _names_a_job(history: History, attempt: Attempt, fault: LinkFault, hits: FaultHits) -> bool:
    if (hits.job.values != MISSING).any():
        return True
    assert attempt.injected and attempt.lifted
    seen = (history.traffic.get(fault.link) or LinkTraffic()).seen_at.values
    return not fault.is_aimed and bool(((seen >= attempt.injected.at) & (seen <= attempt.lifted.at)).any())


def _reached_no_job(
    history: History, fault: LinkFault, hits: FaultHits, jobs: Jobs, baseline: Jobs, delay: float
) -> bool:
    traffic, link = history.traffic.get(fault.link), history.target.links.get(fault.link)
    if not (traffic and link and len(hits.on) and len(jobs) and len(baseline)) or not jobs.ok.all():
        return False
    # A job need not wait for its writes, which a background task may make for it.
    rare = 0 < traffic.requests_between(-np.inf, history.first_fault_at) < len(baseline) / 2
    only_reads = PROTOCOLS[link.protocol].reads_messages and not hits.on_a_write and not traffic.unread
    if not (rare or only_reads):
        return False
    if fault.outcome not in WAITING_OUTCOMES or 0 < delay < 5 * _NOTICEABLE:
        # A job can shrug such a fault off without a trace, so only the number of hits can tell.
        return not fault.is_rationed and hits.count < len(jobs) / 2 and (rare or len(traffic.job) > 0)
    slowest, usual = float(baseline.latency.max()), float(np.median(baseline.latency))
    if fault.is_rationed:
        return bool(jobs.latency.max() <= slowest + _NOTICEABLE)
    unslowed = np.median(jobs.latency) <= usual + max(_NOTICEABLE, min(usual, delay or usual) / 4)
    return bool(unslowed and jobs.latency.max() <= slowest + (delay or 1.0) / 2)


def _why_no_hit(history: History, attempt: Attempt, fault: Fault) -> str:
    traffic = history.traffic.get(fault.watched_link or "") or LinkTraffic()
    start, end = attempt.injected.at if attempt.injected else 0.0, attempt.lifted.at if attempt.lifted else np.inf
    in_stage = len(traffic.at) > 0 and traffic.requests_between(start, end) >= 0.5
    causes = [cause for cause in sorted(traffic.unread) if cause != "event_stream" or not in_stage]
    on_bytes = isinstance(fault, LinkFault) and fault.outcome in BYTE_OUTCOMES and not fault.match
    if causes and not (on_bytes and "event_stream" not in causes):
        return (
            f": the link carried traffic that {listed([_UNREAD[cause] for cause in causes], 'or')}, and this fault "
            "cannot act on such traffic; `partition`, `bandwidth` and `reset` with no `match` can"
            + "; to have the link read TLS, see the section on TLS in docs/protocols.md"
            * ("tls" in causes)
        )
    if not isinstance(fault, LinkFault):
        if attempt.lifted and attempt.completed and attempt.lifted.detail:
            return f": {attempt.lifted.detail}"
        waited = f": it waited for a write that matches its `at`, and none crossed link {fault.watched_link}"
        return waited if fault.watched_link else ""
    if not (traffic.requests.values.any() or traffic.unread):
        return ": check that your system connects to the link's `listen` address, and not straight to the upstream"
    if not in_stage and not fault.is_aimed:
        return ": the link carried traffic, but none during that stage; make the stage longer"
    if fault.goes_by_job and not (traffic.job.values != MISSING).any():
        return (
            ": it is aimed by job, and no call on the link carries a job's id; "
            "with `load: {jobs: N, concurrency: 1}`, each call belongs to the one job that is running"
        )
    if fault.is_aimed:
        also = f"; it hits only if {fault.hits_only_if}" * fault.outcome.startswith("fail_")
        return f": the link carried traffic, so check the fault's `match`, `tenant` and `share`{also}"
    return f": the link carried traffic, but this fault hits only if {fault.hits_only_if or 'a request has a reply'}"
