"""The faults that a stage can name. Each model in the files here that fixes its `kind` is one."""

from typing import TYPE_CHECKING, Annotated, Union, get_args

from pydantic import Field

from drillyard.spec.faults import agent, host, link
from drillyard.spec.faults.agent import ModelFault, ToolFault
from drillyard.spec.faults.base import BaseFault, LinkFault, Match, Moment, Trigger
from drillyard.spec.faults.host import CommandFault, DeclaredFault, ProcessFault
from drillyard.spec.faults.link import DropReply, Duplicate, Error, Latency

__all__ = [
    "FAULTS",
    "CommandFault",
    "DeclaredFault",
    "DropReply",
    "Duplicate",
    "Error",
    "Fault",
    "Latency",
    "LinkFault",
    "Match",
    "ModelFault",
    "Moment",
    "ProcessFault",
    "ToolFault",
    "Trigger",
]

FAULTS: dict[str, type[BaseFault]] = {
    kind: model
    for model in (*vars(link).values(), *vars(agent).values(), *vars(host).values())
    if isinstance(model, type) and issubclass(model, BaseFault)
    for kind in get_args(model.model_fields["kind"].annotation)
}

if TYPE_CHECKING:
    # The families. With a new one here, mypy names each `match` that does not yet handle it.
    Fault = LinkFault | ProcessFault | DeclaredFault
else:
    Fault = Annotated[Union[*FAULTS.values()], Field(discriminator="kind")]
