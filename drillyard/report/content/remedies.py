"""The usual remedy for each pattern of finding. Drillyard has not seen the code, so each is a suggestion."""

from drillyard.records.result import Finding
from drillyard.spec.drill import Drill

_KEY = "an idempotency key made from the job's id, stored in the same transaction as the effect"

# By the finding's kind, then by the kind of fault that was on. The empty key serves for any other fault.
_REMEDIES: dict[str, dict[str, str]] = {
    "duplicate": {
        "kill": f"Work that is redone after a crash repeats what it had already done. Consider {_KEY}.",
        "duplicate": f"A message can arrive twice. Consider having its receiver check {_KEY}.",
        "pause": f"A paused worker wakes after its work was given to another. Consider a fencing token, or {_KEY}.",
        "": f"A caller that hears no answer cannot tell whether the work was done, and tries again. Consider {_KEY}.",
    },
    "omission": {
        "kill": "Work that is acknowledged before it is done dies with its process. Consider acknowledging after the "
        "effect is stored, with redelivery for what is never acknowledged.",
        "": "The work was reported or accepted, and never done. Consider a transactional outbox or a durable retry, "
        "and look for an error that is caught and dropped.",
    },
    "partial": {
        "": "Consider making the effects in one transaction or, where they span systems, recording each as it is made "
        "so that the rest can be finished or the first ones compensated.",
    },
    "invariant": {
        "rewrite": "A changed message was acted on. Consider validating messages against a schema, and refusing "
        "one that lacks a field rather than assuming a default.",
        "": "Consider enforcing the rule where the data is written, by a constraint or a conditional update, and "
        "making a check that cannot be completed count as a refusal.",
    },
    "no_recovery": {
        "kill": "Consider whether callers reconnect to a restarted process, and whether its locks and leases expire.",
        "": "The harm outlasted its cause, as it does when retries or a backlog feed themselves. Consider a retry "
        "budget with backoff and jitter, dropping work that is past its deadline, and replacing dead connections.",
    },
    "check": {
        "latency": "Consider passing the caller's deadline down, making fewer round trips in series, and hedging "
        "reads that are safe to repeat.",
        "bandwidth": "Consider smaller payloads, and a bound on what may queue for the slow link.",
        "partition": "Consider a timeout on every call, and a circuit breaker that defers work while the link is down.",
        "error": "Consider retrying with backoff and jitter within the deadline, and honouring Retry-After.",
        "kill": "Consider spare replicas, and a shorter wait before a dead one's work is given to another.",
        "pause": "Consider heartbeats or timeouts that move work away from a process that has gone silent.",
        "": "Consider a timeout and a bounded retry on the affected call, once it is safe to repeat.",
    },
    "regression": {"": "Consider what changed between the two runs; `drillyard compare` shows what moved."},
}
_BY_METRIC = {
    "tenant.": "One tenant's trouble reached another. Consider a queue, pool or concurrency limit for each tenant.",
    ".requests_per_job": "Retries multiply across layers. Consider retrying in one layer only, under a budget.",
    ".deadline_overruns": "Consider passing on the time that is left, rather than a fresh timeout at each hop.",
}


def remedy(finding: Finding, drill: Drill) -> str:
    kind = "check" if finding.kind == "stop_condition" else finding.kind
    if kind == "check":
        for part, text in _BY_METRIC.items():
            if part in finding.subject:
                return text
    faults = [fault.kind for stage in drill.stages if finding.stage in (None, stage.name) for fault in stage.faults]
    return _REMEDIES[kind][next((fault for fault in faults if fault in _REMEDIES[kind]), "")]
