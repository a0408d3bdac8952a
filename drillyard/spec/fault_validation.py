"""Whether a target has what a fault names, and can do it."""

from typing import assert_never

from drillyard.spec.faults import DeclaredFault, Error, Fault, LinkFault, ProcessFault, Trigger
from drillyard.spec.messages import nearest
from drillyard.spec.problems import Problems, under, unknown_name
from drillyard.spec.protocols import PROTOCOLS, protocols_with, unmatchable
from drillyard.spec.target import Target


def fault_problems(fault: Fault, target: Target) -> Problems:
    match fault:
        case LinkFault():
            yield from _link_fault_problems(fault, target)
        case ProcessFault():
            yield from _process_fault_problems(fault, target)
            yield from under(("at",), _trigger_problems(fault.at, target))
        case DeclaredFault():
            yield from unknown_name(("name",), fault.kind, fault.name, getattr(target, fault.section))
            yield from under(("at",), _trigger_problems(fault.at, target))
        case _:
            assert_never(fault)


def _link_fault_problems(fault: LinkFault, target: Target) -> Problems:
    yield from unknown_name(("link",), "link", fault.link, target.links)
    if link := target.links.get(fault.link):
        yield from _protocol_problems(fault, link.protocol)
        if fault.goes_by_job and not PROTOCOLS[link.protocol].reads_messages:
            field = next(name for name in ("nth", "per_job", "jobs", "job") if getattr(fault, name))
            yield (
                (field,),
                f"link {fault.link} has protocol {link.protocol}, so it cannot tell one job's calls from another's",
            )
        if fault.tenant and fault.tenant not in link.tenants:
            yield ("tenant",), f"link {fault.link} has no tenant {fault.tenant!r}{nearest(fault.tenant, link.tenants)}"


def _protocol_problems(fault: LinkFault, protocol: str) -> Problems:
    supports = {
        name: each.outcomes[fault.outcome] for name, each in PROTOCOLS.items() if fault.outcome in each.outcomes
    }
    if (support := supports.get(protocol)) is None:
        yield (
            ("kind",),
            (
                f"link {fault.link} has protocol {protocol}, but the {fault.kind} fault works only on these "
                f"protocols: {', '.join(supports)}"
            ),
        )
        return
    yield from under(("match",), unmatchable(fault.match, protocol))
    usual = fault.default_direction(PROTOCOLS[protocol])
    if support.only and fault.direction not in (None, usual):
        yield (
            ("direction",),
            (f"on a link of protocol {protocol}, {fault.kind} acts only on the {usual}: leave `direction` out"),
        )
    if isinstance(fault, Error) and support.codes and fault.code not in (None, *support.codes):
        yield ("code",), f"on a link of protocol {protocol}, it must be one of {', '.join(support.codes)}"
    for field in fault.settings:
        owners = [name for name, each in supports.items() if field in each.fields]
        if owners and protocol not in owners:
            yield (
                (field,),
                f"applies only to {' or '.join(owners)} links, but link {fault.link} has protocol {protocol}",
            )


def _process_fault_problems(fault: ProcessFault, target: Target) -> Problems:
    if target.is_job_process(fault.process):
        if fault.kind != "kill" or not fault.at or fault.count > 1 or fault.down_for is not None:
            yield (), "a job's own process can only be killed at a write, as in {kind: kill, process: job, at: {...}}"
        return
    yield from unknown_name(("process",), "process", fault.process, target.processes)
    if process := target.processes.get(fault.process):
        if process.backend not in fault.backends:
            other = "a Chaos Mesh or Litmus `experiment`" if process.pods else "a `command` fault"
            problem = f"process {fault.process} has `{process.backend}`, on which Drillyard cannot do {fault.kind}"
            yield ("kind",), f"{problem}: use {other}, or run an injector beside the process and give its `pidfile`"
        if fault.replicas_of(process.replicas) > process.replicas and not process.pods:
            yield (
                ("count",),
                f"asks for {fault.count} replicas, but process {fault.process} has `replicas: {process.replicas}`",
            )
        if fault.ends_a_process and process.pidfile and not process.restart:
            advice = f"give process {fault.process} a `restart` command in the target, or use `kind: pause`"
            yield (
                ("kind",),
                (
                    f"Drillyard could not start this process again after a {fault.kind} fault, because it knows "
                    f"only its pidfile: {advice}"
                ),
            )


def _trigger_problems(trigger: Trigger | None, target: Target) -> Problems:
    if trigger is None:
        return
    yield from unknown_name(("link",), "link", trigger.link, target.links)
    if link := target.links.get(trigger.link):
        if PROTOCOLS[link.protocol].reads_messages:
            yield from under(("match",), unmatchable(trigger.match, link.protocol))
        else:
            advice = f"`at` needs a link of protocol {protocols_with(lambda each: each.reads_messages)}"
            problem = f"link {trigger.link} has protocol {link.protocol}, so it cannot tell which traffic is a write"
            yield ("link",), f"{problem}: {advice}"
