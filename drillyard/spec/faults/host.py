"""The faults that act on the injector's host. Each starts with its stage or, with `at`, at a write."""

from typing import ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

from drillyard.spec.faults.base import BaseFault, BlastRadius, Trigger
from drillyard.spec.model import Misplaced, Name, added
from drillyard.spec.units import Duration, Offset, PositiveDuration, Share, Size

JOB_PROCESS = "job"
"""As a fault's `process`: the process tree of the command job that makes the write."""
Backend = Literal["process", "container", "pods"]


class ProcessFault(BaseFault):
    """Acts on replicas of one of the target's processes, with their children."""

    subject_field = "process"
    backends: ClassVar[tuple[Backend, ...]] = ("process",)
    is_traced: ClassVar[bool] = False
    """It watches the process's system calls, as a debugger does."""

    process: Name
    count: PositiveInt = 1
    """How many replicas."""
    at: Trigger | None = None
    down_for: Duration | None = added(None)
    """The fault is undone after this long, and not only when the stage ends."""

    def replicas_of(self, replicas: int) -> int:
        """How many it acts on, of a process that has so many."""
        return self.count

    @property
    def only_job(self) -> int | None:
        return self.at.job if self.at else None

    @property
    def watched_link(self) -> str | None:
        return self.at.link if self.at else None

    @property
    def blast_radius(self) -> BlastRadius:
        return BlastRadius(traffic=None, replicas_down=self.count)

    def __str__(self) -> str:
        return f"{self.kind} of process {self.process}"


class _Ending(ProcessFault):
    backends: ClassVar[tuple[Backend, ...]] = ("process", "container", "pods")

    @property
    def ends_a_process(self) -> bool:
        return True


class Kill(_Ending):
    """Kills replicas with SIGKILL."""

    kind: Literal["kill"]


class Pause(ProcessFault):
    """Freezes replicas."""

    backends = ("process", "container")

    kind: Literal["pause"]


class Terminate(_Ending):
    """Sends replicas SIGTERM, and kills those that have not exited in time."""

    kind: Literal["terminate"]
    grace: Duration = 10.0
    """The time from SIGTERM to SIGKILL. The default is 10s."""


class Restart(_Ending):
    """A rolling restart: terminates one replica, starts it again, waits until it is ready, and goes on to the next."""

    kind: Literal["restart"]
    count: PositiveInt = 100
    """The most replicas to restart. The default is all of them."""
    grace: Duration = 10.0
    """The time from SIGTERM to SIGKILL. The default is 10s."""

    @model_validator(mode="after")
    def _comes_back_at_once(self) -> Self:
        if self.down_for is not None:
            raise Misplaced(
                ("down_for",), "cannot be used with a restart: use `kind: terminate` to keep a replica down"
            )
        return self

    def replicas_of(self, replicas: int) -> int:
        return min(self.count, replicas)

    @property
    def blast_radius(self) -> BlastRadius:
        return BlastRadius(traffic=None, replicas_down=1)


class Cpu(ProcessFault):
    """Limits the processor time of replicas, as a container's quota does."""

    backends = ("process", "container")

    kind: Literal["cpu"]
    share: Share
    """Of one processor."""


class Memory(_Ending):
    """Kills a replica whenever it uses more memory than a limit, as the kernel does in a container."""

    backends = ("process", "container")

    kind: Literal["memory"]
    limit: Size


class OpenFiles(ProcessFault):
    """Lets replicas open no further file or connection."""

    is_traced = True

    kind: Literal["open_files"]
    limit: PositiveInt | None = None
    """How many each of their processes may have open. The default is as many as it has open already."""


class DiskFull(ProcessFault):
    """Makes replicas' writes to files fail with "No space left on device". Nothing is written to fill the disk."""

    is_traced = True

    kind: Literal["disk_full"]
    path: str | None = None
    """Only this file, or the files in this folder. The default is every file but the process's own output."""


class Clock(ProcessFault):
    """Steps the date and time that replicas see. Their monotonic clock and their sleeps stay right."""

    is_traced = True

    kind: Literal["clock"]
    offset: Offset
    """As in 2h, or -10m for a step back."""


class Dns(ProcessFault):
    """Makes replicas' lookups of a name fail, or take longer."""

    is_traced = True

    kind: Literal["dns"]
    name: str = "*"
    """A host name, or a glob such as *.example.com. The default is every name."""
    delay: PositiveDuration | None = None
    """With this, a lookup waits so long and then succeeds."""


class DeclaredFault(BaseFault):
    """A fault that the target's owner wrote, and that a drill uses by its name."""

    subject_field = "name"
    section: ClassVar[str]
    """The key under which a target declares these."""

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
        # Only its author knows what it touches.
        return BlastRadius(traffic=None, replicas_down=0)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class CommandFault(DeclaredFault):
    """Runs one of the target's `commands`, and its `undo` at the rollback."""

    section = "commands"

    kind: Literal["command"]


class ExperimentFault(DeclaredFault):
    """Creates one of the target's `experiments` of Chaos Mesh or Litmus, and removes it at the rollback."""

    section = "experiments"

    kind: Literal["experiment"]

    @model_validator(mode="after")
    def _starts_with_its_stage(self) -> Self:
        if self.at:
            raise Misplaced(("at",), "cannot be used with an experiment, which takes seconds to begin")
        return self
