"""Faults that act on the host, one a file, each with its undo."""

from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from drillyard.spec.faults.host import Backend
from drillyard.targets.injector.faults.host import (
    command,
    cpu,
    experiment,
    kill,
    memory,
    pause,
    pods,
    terminate,
    traced,
)
from drillyard.targets.injector.faults.host.base import AnyHostFault, Undo
from drillyard.targets.injector.faults.host.containers import limits, stopping
from drillyard.targets.injector.faults.host.containers.pause import Pause as PauseContainer

HOST_FAULTS: dict[str, dict[Backend, type[AnyHostFault]]] = {
    "kill": {"process": kill.Kill, "container": stopping.Kill, "pods": pods.RemovePods},
    "terminate": {"process": terminate.Terminate, "container": stopping.Terminate, "pods": pods.RemovePods},
    "restart": {"process": terminate.RollingRestart, "container": stopping.RollingRestart, "pods": pods.RemovePods},
    "pause": {"process": pause.Pause, "container": PauseContainer},
    "cpu": {"process": cpu.Cpu, "container": limits.Cpu},
    "memory": {"process": memory.Memory, "container": limits.Memory},
    "open_files": {"process": traced.Traced},
    "disk_full": {"process": traced.Traced},
    "clock": {"process": traced.Traced},
    "dns": {"process": traced.Traced},
    "command": {"process": command.Command},
    "experiment": {"process": experiment.Experiment},
}
"""By kind, and by the back end of the process that the fault names. One that names none is under `process`."""

if TYPE_CHECKING:
    StoredUndo = Undo
else:
    _UNDOS = {fault.undo_model for backends in HOST_FAULTS.values() for fault in backends.values()}
    StoredUndo = Annotated[Union[*_UNDOS], Field(discriminator="kind")]
