"""The faults that act on the injector's host."""

from typing import Literal

from pydantic import PositiveInt

from drillyard.spec.faults.base import Trigger
from drillyard.spec.model import Model, Name


class ProcessFault(Model):
    kind: Literal["kill", "pause"]
    process: Name
    count: PositiveInt = 1
    at: Trigger | None = None

    def __str__(self) -> str:
        return f"{self.kind} of process {self.process}"


class CommandFault(Model):
    kind: Literal["command"]
    name: Name
    at: Trigger | None = None

    def __str__(self) -> str:
        return f"command {self.name}"
