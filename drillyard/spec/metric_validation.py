"""Whether a target has what a check's metric needs."""

from drillyard.spec.checks import Metric
from drillyard.spec.messages import nearest
from drillyard.spec.problems import Problems, unknown_name
from drillyard.spec.target import Target


def metric_problems(metric: Metric, target: Target, *, replayed: bool) -> Problems:
    if metric.scope == "probe":
        yield from unknown_name((), "probe", metric.name, target.probes)
    elif metric.scope == "step" and target.steps is None:
        yield (), f"{metric} needs a `steps` source in the target"
    elif metric.scope == "tenant" and not replayed:
        tenants = sorted({entry.tenant for entry in (target.job.mix if target.job else ()) if entry.tenant})
        if metric.name not in tenants:
            yield (), f"the job's `mix` has no tenant {metric.name!r}{nearest(metric.name, tenants)}"
    elif metric.scope == "link":
        yield from unknown_name((), "link", metric.name, target.links)
        if (link := target.links.get(metric.name)) and link.protocol == "tcp":
            yield (), f"link {metric.name} has protocol tcp, so it sees no requests to count"
