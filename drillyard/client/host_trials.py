"""Whether this host, its container engine and its cluster can do a drill's faults."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from drillyard.errors import Unavailable
from drillyard.spec.faults import Fault, ProcessFault, host
from drillyard.spec.registry import Registered
from drillyard.targets.injector.backends.container.replicas import ContainerProcess
from drillyard.targets.injector.backends.kubernetes.cluster import Rejected
from drillyard.targets.injector.backends.kubernetes.experiments import read_manifest
from drillyard.targets.injector.backends.kubernetes.pods import PodSet
from drillyard.targets.injector.backends.slots import slots_of
from drillyard.targets.injector.faults.host.containers.running import why_it_may_not_stop
from drillyard.targets.injector.faults.host.experiment import planned
from drillyard.targets.injector.state import State
from drillyard.targets.injector.tracing.ability import why_not_traceable


@dataclass(frozen=True)
class Remark:
    text: str
    is_fatal: bool = False


async def remarks_on(fault: Fault, target: Registered) -> AsyncIterator[Remark]:
    """An injector on another host may be able to do what this one cannot."""
    backend = target.live.processes[fault.subject].backend if fault.subject in target.live.processes else None
    if isinstance(fault, ProcessFault) and backend == "container":
        yield Remark(
            f"A container engine does not undo the {fault} by itself. If the injector and its guardian both die, "
            "it lasts until the injector starts again or `drillyard sweep` runs."
        )
    if isinstance(fault, host.ExperimentFault):
        yield Remark(
            f"If the injector and its guardian both die, the {fault} lasts until its own expiry, a few seconds after "
            "the stage's planned end, or until `drillyard sweep` runs."
        )
    try:
        if not target.live.injector and (why := await _why_impossible(fault, target)):
            yield Remark(f"the {fault} cannot be done here: {target.scrub(why)}", is_fatal=True)
    except Unavailable as error:
        yield Remark(f"The {fault} was not checked: {target.scrub(str(error))}")


async def _why_impossible(fault: Fault, target: Registered) -> str | None:
    if isinstance(fault, host.ExperimentFault):
        return await _of_experiment(fault, target)
    if not isinstance(fault, ProcessFault):
        return None
    for process in (slot.process for slot in slots_of(target, State(Path())) if slot.name == fault.process):
        if isinstance(process, ContainerProcess):
            why = await asyncio.to_thread(_of_container, fault, process)
        elif isinstance(process, PodSet):
            why = await _of_pods(process)
        else:
            why = why_not_traceable() if fault.is_traced else None
        if why:
            return why
    return None


def _of_container(fault: ProcessFault, process: ContainerProcess) -> str | None:
    about = process.container.inspect()
    if fault.ends_a_process and (why := why_it_may_not_stop(about)):
        return why
    return process.container.why_no_cgroups() if isinstance(fault, host.Pause | host.Cpu | host.Memory) else None


async def _of_pods(pods: PodSet) -> str | None:
    try:
        found = await pods.pods()
    except Rejected as error:
        return str(error)
    if not found:
        raise Unavailable(f"no pod matches {pods}")
    return next(
        (f"pod {it.name} has no controller that would replace it" for it in found if not it.has_a_controller), None
    )


async def _of_experiment(fault: host.ExperimentFault, target: Registered) -> str | None:
    try:
        read_manifest(Path(target.live.folder or "", target.live.experiments[fault.name].manifest))
    except Unavailable as error:
        return str(error)
    made, manifest = await planned(target, fault.name, "validate", 60)
    try:
        await made.create(manifest, dry_run=True)
    except Rejected as error:
        return (
            f"the cluster has no {made.plural} or no namespace {made.namespace}" if error.status == 404 else str(error)
        )
    return None
