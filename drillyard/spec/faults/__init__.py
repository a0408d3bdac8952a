"""The faults that a stage can name."""

from typing import Annotated

from pydantic import Field

from drillyard.spec.faults.base import Direction, LinkFault, Match, Moment, Trigger
from drillyard.spec.faults.host import CommandFault, ProcessFault
from drillyard.spec.faults.link import (
    Bandwidth,
    DropReply,
    Duplicate,
    Error,
    Latency,
    Partition,
    Reorder,
    Reset,
    Rewrite,
)

__all__ = [
    "Bandwidth",
    "CommandFault",
    "Direction",
    "DropReply",
    "Duplicate",
    "Error",
    "Fault",
    "Latency",
    "LinkFault",
    "Match",
    "Moment",
    "Partition",
    "ProcessFault",
    "Reorder",
    "Reset",
    "Rewrite",
    "Trigger",
]

Fault = Annotated[
    Latency
    | Partition
    | Reset
    | Bandwidth
    | Error
    | DropReply
    | Duplicate
    | Reorder
    | Rewrite
    | ProcessFault
    | CommandFault,
    Field(discriminator="kind"),
]
