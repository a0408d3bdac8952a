"""Whether a target has what a check's metric needs."""

from typing import assert_never

from drillyard.spec.messages import nearest
from drillyard.spec.metrics import Metric
from drillyard.spec.problems import Problems, unknown_name
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.target import Target


def metric_problems(metric: Metric, target: Target, *, replayed: bool) -> Problems:
    match metric.scope:
        case "jobs" | "touched":
            if metric.kind.needs_effects and not target.ledgers:
                yield (), f"{metric} needs `effects` in the target"
            if metric.kind.needs_answer and not (target.job and target.job.answer):
                yield (), f"{metric} needs an `answer` in the target's job"
        case "tenant":
            tenants = sorted({entry.tenant for entry in (target.job.mix if target.job else ()) if entry.tenant})
            if not replayed and metric.name not in tenants:
                yield (), f"the job's `mix` has no tenant {metric.name!r}{nearest(metric.name, tenants)}"
        case "probe":
            yield from unknown_name((), "probe", metric.name, target.probes)
        case "step":
            if target.steps is None:
                yield (), f"{metric} needs a `steps` source in the target"
        case "link":
            yield from unknown_name((), "link", metric.name, target.links)
            if (link := target.links.get(metric.name)) and not PROTOCOLS[link.protocol].reads_messages:
                why = f"link {metric.name} has protocol {link.protocol}, so it sees no requests, only bytes"
                yield (), f"{metric} cannot be measured: {why}"
        case _:
            assert_never(metric.scope)
