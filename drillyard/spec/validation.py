"""Checks that span a drill and its target: every name exists, and every fault can be done."""

from drillyard.errors import Invalid
from drillyard.spec import protocols, templates
from drillyard.spec.drill import Drill, Load
from drillyard.spec.fault_validation import fault_problems
from drillyard.spec.jobs import Job
from drillyard.spec.messages import nearest
from drillyard.spec.metric_validation import metric_problems
from drillyard.spec.model import Location, dotted
from drillyard.spec.problems import Problems, under, unknown_name
from drillyard.spec.sources import Effect, JobSource
from drillyard.spec.target import Target
from drillyard.spec.variables import mentioned

OWN_VARIABLES = frozenset({"job_id", "tenant", "deadline_ms", "traceparent"})


def check(drill: Drill, target: Target) -> None:
    found = [f"{dotted(at)}: {message}" for at, message in problems(drill, target)]
    if found:
        raise Invalid(f"drill {drill.name}: " + "\n".join(found))


def problems(drill: Drill, target: Target) -> Problems:
    """Each problem with its location in the drill. Problems in the target file are located under `target`."""
    replay = drill.load.replay if isinstance(drill.load, Load) else None
    yield from under(("target",), target_problems(target, replay.trace if replay else None))
    if drill.load != "none" and target.job is None:
        advice = "Add a `job` to the target, or give the drill `load: none` and a `steady_state` that checks a probe"
        yield ("load",), f"target {target.name} has no job to send. {advice}"
    if replay:
        yield from unknown_name(("load", "replay", "trace"), "trace", replay.trace, target.traces)
    for number, stage in enumerate(drill.stages):
        for index, fault in enumerate(stage.faults):
            yield from under(("stages", number, "faults", index), fault_problems(fault, target))
            if fault.only_job and not (drill.counted and fault.only_job <= (drill.counted.jobs or 0)):
                yield (
                    ("stages", number, "faults", index),
                    f"is aimed at job {fault.only_job}, so `load.jobs` must be at least that",
                )
    entries = len(target.job.mix) if target.job else 0
    if drill.counted and max(drill.counted.mix, default=0) > entries:
        yield ("load", "mix"), f"names entry {max(drill.counted.mix)}, but the job's `mix` has {entries}"
    for at, condition in drill.checks():
        yield from under(at, metric_problems(condition.metric, target, replayed=replay is not None))


def target_problems(target: Target, trace: str | None) -> Problems:
    """A `trace`, if one is replayed, supplies the job's variables in place of the mix."""
    for name, link in target.links.items():
        for tenant, match in link.tenants.items():
            yield from under(("links", name, "tenants", tenant), protocols.unmatchable(match, link.protocol))
        for index, match in enumerate(link.reads):
            yield from under(("links", name, "reads", index), protocols.unmatchable(match, link.protocol))
    for name, calls in target.call_effects.items():
        at = ("effects", name, "calls")
        yield from unknown_name((*at, "link"), "link", calls.link, target.links)
        if seen_on := target.links.get(calls.link):
            yield from under((*at, "match"), protocols.unmatchable(calls.match, seen_on.protocol))
            if not protocols.PROTOCOLS[seen_on.protocol].reads_messages:
                yield (*at, "link"), f"link {calls.link} sees only bytes, and no calls: set its `protocol`"
    for name, recorded in target.traces.items():
        for own in sorted(OWN_VARIABLES.intersection(recorded.vars)):
            advice = "use the trace's `tenant` field instead" if own == "tenant" else "Drillyard sets it for each job"
            yield ("traces", name, "vars", own), f"cannot be set here: {advice}"
    joined: dict[Location, JobSource | None] = {("effects", name): effect for name, effect in target.ledgers.items()}
    joined |= {("dispositions",): target.dispositions, ("steps",): target.steps}
    sources = {at: source for at, source in joined.items() if source}
    if target.job is None:
        yield from ((at, "needs jobs to match its rows to, but the target has no `job`") for at in sources)
        return
    yield from _matches_on_secrets(target.job, sources)
    if trace is None:
        yield from _template_problems(target.job, sources, [set(entry.vars) for entry in target.job.mix] or [set()])
        yield from _unmatched_conditions(target.job, target.ledgers)
    elif trace in target.traces and target.traces[trace].vars:
        yield from _template_problems(target.job, sources, [set(target.traces[trace].vars)])


def used_variables(target: Target) -> set[str]:
    """What the job and its sources name, and no reply supplies."""
    if target.job is None:
        return set()
    named = templates.names(target.job.settings.model_dump(mode="json"))
    for source in filter(None, [*target.ledgers.values(), target.dispositions, target.steps]):
        named = named.union(*_used_by(source).values())
    return named - target.job.captured - {"state"}


def open_variables(target: Target) -> set[str]:
    """What a replayed trace must supply as variables."""
    return used_variables(target) - OWN_VARIABLES


def _used_by(source: JobSource) -> dict[str, set[str]]:
    used = {"equals": templates.names(source.equals)}
    if isinstance(source, Effect):
        used |= {"each": templates.names(list(source.each.values())), "when": set(source.when)}
    return used


def _matches_on_secrets(job: Job, sources: dict[Location, JobSource]) -> Problems:
    """Jobs are joined to rows from the evidence alone, which holds no secret."""
    for at, source in sources.items():
        used = set().union(*_used_by(source).values())
        values = [value for entry in job.mix for name, value in entry.vars.items() if name in used]
        if any(mentioned([source.model_dump(include={"job_id", "equals", "each", "when"}), values])):
            yield (
                at,
                (
                    "cannot match rows to jobs by a ${VARIABLE} or a secret, because such values are never recorded. "
                    "Use {job_id}, a captured value or plain text"
                ),
            )


def _unmatched_conditions(job: Job, effects: dict[str, Effect]) -> Problems:
    """A misspelt value would switch off the check for omissions."""
    entries = [{**entry.vars, "tenant": entry.tenant or ""} for entry in job.mix]
    for name, effect in effects.items():
        for variable, wanted in effect.when.items():
            known = sorted({templates.as_text(entry[variable]) for entry in entries if variable in entry})
            if not known or variable == "state" or variable in job.captured:
                continue
            for value in [wanted] if isinstance(wanted, str) else wanted:
                if value not in known:
                    problem = f"no entry of the job's `mix` has the value {value!r}{nearest(value, known)}"
                    yield ("effects", name, "when", variable), problem


def _template_problems(job: Job, sources: dict[Location, JobSource], mixed: list[set[str]]) -> Problems:
    before = OWN_VARIABLES | set.intersection(*mixed)
    after = before | job.captured
    for kind, fields in job.model_dump(mode="json", exclude={"mix", "answer"}, exclude_none=True).items():
        for field, template in fields.items():
            for name in sorted(templates.names(template) - (after if field == "poll" else before)):
                lacking = name in set.union(*mixed)
                advice = " in some entries of `mix`" if lacking else nearest(name, sorted(before))
                escaping = f"to send the literal text {{{name}}}, write {{{{{name}}}}}"
                yield ("job", kind, field), f"the variable {{{name}}} has no value{advice} ({escaping})"
    known = sorted(after | set.union(*mixed) | {"state"})
    for at, source in sources.items():
        for field, names in _used_by(source).items():
            for name in sorted(names.difference(known)):
                yield (*at, field), f"jobs have no variable {name!r}{nearest(name, known)}"
