"""The faults that act on the injector's host. Each starts with its stage or, with `at`, at a write."""

from typing import Literal

from pydantic import PositiveInt

from drillyard.spec.faults.base import BaseFault, BlastRadius, Trigger
from drillyard.spec.model import Name, added
from drillyard.spec.units import Duration

JOB_PROCESS = "job"
"""As a fault's `process`: the process tree of the command job that makes the write."""


class ProcessFault(BaseFault):
    """Kills or freezes replicas of one of the target's processes, with their children."""

    subject_field = "process"

    kind: Literal["kill", "pause"]
    process: Name
    count: PositiveInt = 1
    """How many replicas."""
    at: Trigger | None = None
    down_for: Duration | None = added(None)
    """The fault is undone after this long, and not only when the stage ends."""

    @property
    def only_job(self) -> int | None:
        return self.at.job if self.at else None

    @property
    def needs_restart(self) -> bool:
        return self.kind == "kill"

    @property
    def watched_link(self) -> str | None:
        return self.at.link if self.at else None

    @property
    def blast_radius(self) -> BlastRadius:
        return BlastRadius(traffic=None, replicas_down=self.count)

    def __str__(self) -> str:
        return f"{self.kind} of process {self.process}"


class CommandFault(BaseFault):
    """Runs one of the target's `commands`, and its `undo` at the rollback."""

    subject_field = "name"

    kind: Literal["command"]
    name: Name
    at: Trigger | None = None

    @property
    def only_job(self) -> int | None:
        return self.at.job if self.at else None

    @property
    def watched_link(self) -> str | None:
        return self.at.link if self.at else None

    @property
    def blast_radius(self) -> BlastRadius:
        # The target's owner wrote the command, and only they know what it touches.
        return BlastRadius(traffic=None, replicas_down=0)

    def __str__(self) -> str:
        return f"command {self.name}"
