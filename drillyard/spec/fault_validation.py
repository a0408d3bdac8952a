"""Whether a target has what a fault names, and can do it."""

from drillyard.spec import protocols
from drillyard.spec.faults import CommandFault, Fault, LinkFault, ProcessFault
from drillyard.spec.messages import nearest
from drillyard.spec.problems import Problems, under, unknown_name
from drillyard.spec.target import Target


def fault_problems(fault: Fault, target: Target) -> Problems:
    if isinstance(fault, LinkFault):
        yield from unknown_name(("link",), "link", fault.link, target.links)
        if link := target.links.get(fault.link):
            yield from protocols.impossible(fault, link.protocol)
            if fault.tenant and fault.tenant not in link.tenants:
                yield (
                    ("tenant",),
                    f"link {fault.link} has no tenant {fault.tenant!r}{nearest(fault.tenant, link.tenants)}",
                )
        return
    if isinstance(fault, CommandFault):
        yield from unknown_name(("name",), "command", fault.name, target.commands)
    else:
        yield from _of_process_fault(fault, target)
    if fault.at:
        yield from unknown_name(("at", "link"), "link", fault.at.link, target.links)
        link = target.links.get(fault.at.link)
        if link and link.protocol == "tcp":
            yield ("at", "link"), f"link {fault.at.link} has protocol tcp, so it cannot tell what is a write"
        elif link:
            yield from under(("at", "match"), protocols.unmatchable(fault.at.match, link.protocol))


def _of_process_fault(fault: ProcessFault, target: Target) -> Problems:
    yield from unknown_name(("process",), "process", fault.process, target.processes)
    if process := target.processes.get(fault.process):
        if fault.count > process.replicas:
            yield ("count",), f"is {fault.count}, and process {fault.process} has `replicas: {process.replicas}`"
        if fault.kind == "kill" and process.pidfile and not process.restart:
            yield (
                ("kind",),
                f"a kill could not be undone: give process {fault.process} a `restart` command, or pause it",
            )
