"""The label and usual remedy of each kind of finding. Drillyard has not seen the code, so remedies are guesses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import MISSING
from drillyard.records.result import Finding, Harm
from drillyard.report import words


@dataclass(frozen=True)
class FindingKind:
    label: str
    remedy: str
    """For any fault that has no remedy of its own in `remedy_by_fault`, so it must not assume a fault."""
    remedy_by_fault: Mapping[str, str] = field(default_factory=dict)
    from_ledgers: bool = False
    """Whether the final reading of the ledgers proves it."""
    from_invariant_rows: bool = False
    """Whether its subject is an invariant, whose rows the report shows."""
    about_metric: bool = False
    """Whether its subject is a check, whose metric may have a more exact remedy."""


_IDEMPOTENCY_KEY = "an idempotency key made from the job's id, stored in the same transaction as the effect"

_DRAIN = (
    "This usually happens when a process is stopped with work that it has acknowledged. On SIGTERM, consider taking "
    "no new work, and finishing what is in hand before the process exits."
)
_FAILED_CHECK = FindingKind(
    "failed check",
    "Consider a timeout and a limited number of retries on the affected call. First make sure that the call is safe "
    "to repeat.",
    {
        "latency": "To cope with a slow dependency, consider passing the caller's deadline on to it and making fewer "
        "calls one after another. A slow read can also be sent a second time in parallel.",
        "bandwidth": "To cope with a slow connection, consider smaller payloads and a limit on how much may queue up.",
        "partition": "To cope with an unreachable dependency, consider a timeout on every call, and a circuit breaker "
        "that postpones work until the dependency is back.",
        "error": "To cope with error replies, consider retrying with backoff and jitter until the job's deadline, and "
        "waiting as long as Retry-After asks.",
        "kill": "To cope with a crashed process, consider spare replicas, and handing its work to another one sooner.",
        "pause": "To cope with a frozen process, consider heartbeats or timeouts that hand its work to another one.",
    },
    about_metric=True,
)

FINDING_KINDS: dict[Harm, FindingKind] = {
    "duplicate": FindingKind(
        "duplicate effect",
        f"This usually happens when a caller gets no reply and retries work that was already done. Consider "
        f"{_IDEMPOTENCY_KEY}.",
        {
            "kill": "This usually happens when a job is restarted after a crash and repeats steps that it had already "
            f"done. Consider {_IDEMPOTENCY_KEY}.",
            "duplicate": "This usually happens when a message is delivered twice and its receiver acts on both "
            f"copies. Consider having the receiver check {_IDEMPOTENCY_KEY}.",
            "model": "This usually happens when a failed call to the model starts the whole task again, with the "
            "tools that had already run. Consider having the tool send an idempotency key made from the job's id, "
            "since a new try has a new tool call id.",
            "pause": "This usually happens when a frozen process resumes a job that another process has since taken "
            f"over. Consider a fencing token, or {_IDEMPOTENCY_KEY}.",
        },
        from_ledgers=True,
    ),
    "invariant": FindingKind(
        "broken invariant",
        "Consider enforcing the rule where the data is written, with a database constraint or a conditional update. "
        "If a validation step cannot be completed, reject the job instead of letting it through.",
        {
            "rewrite": "The system probably acted on a message that the drill had altered. Consider validating "
            "messages against a schema, and rejecting one with a missing field instead of assuming a default.",
        },
        from_invariant_rows=True,
    ),
    "partial": FindingKind(
        "partial effects",
        "Consider making all of a job's effects in one transaction. If they are in different systems, record each "
        "one as it is made, so that an interrupted job can later be finished or undone.",
        from_ledgers=True,
    ),
    "omission": FindingKind(
        "missing effect",
        "The system accepted the work or reported it as done, but never did it. Look for an error that is caught and "
        "ignored, and consider a transactional outbox or retries that survive a restart.",
        {
            **dict.fromkeys(("terminate", "restart"), _DRAIN),
            "disk_full": "This usually happens when a failed write is ignored. Consider reporting success only after "
            "the write and its flush have succeeded.",
            "kill": "This usually happens when a process acknowledges a job and then dies before finishing it. "
            "Consider acknowledging only after the effect is stored, and redelivering unacknowledged jobs.",
            **dict.fromkeys(
                ("model", "tool"),
                "An agent's run ends normally even when its tool failed or was never called. Consider checking that "
                "the tool did its work before the job reports success.",
            ),
        },
        from_ledgers=True,
    ),
    "stuck": FindingKind(
        "stuck job",
        "The system accepted the job and then dropped it half way. Consider redelivering work that is not "
        "acknowledged in time, or a periodic task that resumes jobs that have stood still. Make each step safe to "
        "repeat first.",
        {
            "model": "A client's timeout applies to each read, and every keep-alive starts it anew. Consider a limit "
            "on the time of the whole call, such as asyncio.timeout. If the job has one that is longer than the "
            "drill's deadline, raise that deadline.",
        },
    ),
    "wrong_answer": FindingKind(
        "wrong answer",
        "The job reported success although a step had failed or had given only part of its result. Consider checking "
        "each reply before using it, and failing the job instead of falling back on a default.",
        {
            "model": "The SDKs raise nothing when a reply is cut short or empty. Consider checking its finish reason, "
            "which a stream that ended early lacks, and that it has any text.",
        },
    ),
    "runaway": FindingKind(
        "runaway loop",
        "The job kept calling its model, and every call costs money. Consider a limit on an agent's turns, and on "
        "the tokens of one job.",
    ),
    "no_recovery": FindingKind(
        "no recovery",
        "The system stayed unhealthy after the fault was removed, which often means that retries or a backlog keep it "
        "overloaded. Consider limiting retries, dropping jobs that are past their deadline, and replacing dead "
        "connections.",
        {
            "kill": "Check that callers reconnect to a restarted process, and that locks held by a dead process "
            "expire.",
        },
    ),
    "stop_condition": replace(_FAILED_CHECK, label="stop condition met"),
    "check": _FAILED_CHECK,
    "regression": FindingKind(
        "regression",
        "Look at what changed in the system between the two runs. `drillyard compare` shows which figures differ.",
    ),
}

REMEDY_BY_METRIC = {
    "tenant": "A tenant's jobs were harmed. If the fault was aimed at another tenant, consider a separate queue, "
    "connection pool or concurrency limit for each tenant.",
    "requests_per_job": "Retries in several layers multiply the number of requests. Consider retrying in one layer "
    "only, with a limit on the number of retries.",
    "deadline_overruns": "A request asked for more time than its job had left. Consider passing the remaining time on "
    "to each call, instead of starting a new timeout.",
}
"""By a metric's scope or statistic. These take precedence over the remedies by fault."""


def label(finding: Finding) -> str:
    return FINDING_KINDS[finding.kind].label


def remedy(finding: Finding, causes: Sequence[str]) -> str:
    """The most specific one. `causes` are the kinds of fault that may be to blame, and they must all agree on it."""
    kind, candidates = FINDING_KINDS[finding.kind], []
    if kind.about_metric and (metric := words.metric_of(finding.subject)):
        candidates += [REMEDY_BY_METRIC.get(metric.scope), REMEDY_BY_METRIC.get(metric.statistic)]
    by_fault = {kind.remedy_by_fault.get(cause) for cause in causes}
    candidates += by_fault if len(by_fault) == 1 else []
    return next(filter(None, candidates), kind.remedy)


def with_cure(finding: Finding) -> Finding:
    """Ends an exploration's story with its usual remedy."""
    cure = [f"The usual cure: {remedy(finding, finding.causes)}"] if finding.story else []
    return finding.model_copy(update={"story": [*finding.story, *cure]})


def causes(finding: Finding, history: History) -> list[str]:
    """The kinds of the faults that hit the finding's jobs, or that took a process down while one of them ran."""
    positions = history.positions(finding.jobs)
    jobs = history.jobs[positions[positions != MISSING]]
    ended, on, blamed = np.fmin(jobs.ended, jobs.due + jobs.deadline), [], []
    for attempt in history.attempts:
        stage = history.drill.stages[attempt.stage]
        for fault, hits in zip(stage.faults, attempt.faults, strict=True):
            if hits.count and finding.stage in (None, stage.name):
                on.append(fault.kind)
                at = [] if fault.blast_radius.traffic else hits.at.values.tolist()
                if np.isin(hits.job.values, jobs.number).any() or any(
                    ((jobs.due <= it) & (it <= ended)).any() for it in at
                ):
                    blamed.append(fault.kind)
    return blamed or on
