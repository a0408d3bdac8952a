"""Faults that act on the host, one a file, each with its undo."""

from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from drillyard.targets.injector.faults.host.base import AnyHostFault, Undo
from drillyard.targets.injector.faults.host.command import Command
from drillyard.targets.injector.faults.host.kill import Kill
from drillyard.targets.injector.faults.host.pause import Pause

HOST_FAULTS: dict[str, type[AnyHostFault]] = {
    "kill": Kill,
    "pause": Pause,
    "command": Command,
}

if TYPE_CHECKING:
    StoredUndo = Undo
else:
    StoredUndo = Annotated[Union[*(fault.undo_model for fault in HOST_FAULTS.values())], Field(discriminator="kind")]
