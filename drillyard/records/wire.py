"""What a worker and an injector say to each other. Times are on the injector's wall clock, which `now` gives."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeInt

from drillyard.errors import Unavailable
from drillyard.records.evidence import Hit, Intercepted, Traffic
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill
from drillyard.spec.model import Model, added

LEASE_SECONDS = 5.0
CLAIM_SECONDS = 30.0
CHECK_SECONDS = 60.0
"""The time that a function gets to check an answer."""
HEADER = "Drillyard-Injector"
"""On every answer, so that a proxy's or another server's is not taken for the injector's."""
API_HEADER = "Drillyard-Api"
"""On the requests of a worker that can read the fields that were added after 0.1.0."""


class Ticket(Model):
    """Sent with each claim and injection, so that a restarted injector can check it all again."""

    run_id: str
    drill: Drill
    """By reference: its target is `NAME@DIGEST`."""
    seed: int
    job_prefix: str
    authorization: Authorization | None = None
    learn_writes: bool = False


class Claim(Model):
    state: Literal["queued", "opening", "held"]
    holder: str
    position: int = 0


class Fence(Model):
    """Names the faults of one attempt. Once it is reverted, neither it nor an earlier one of its run is injected."""

    run_id: str
    stage: NonNegativeInt
    attempt: NonNegativeInt

    @property
    def order(self) -> tuple[int, int]:
        return self.stage, self.attempt

    def __str__(self) -> str:
        return f"run {self.run_id!r} stage {self.stage} attempt {self.attempt}"


class FaultHits(Model):
    count: int
    first: int
    hits: list[Hit]


class Lease(Model):
    now: float
    state: Literal["active", "lapsed", "reverted"]
    """`lapsed`: the injector itself ended the faults, as no renewal came, time ran out, or it halted or restarted."""
    applied_at: float | None = None
    lifted_at: float | None = None
    faults: list[FaultHits] = Field(default_factory=list)
    leftovers: list[str] = Field(default_factory=list)
    detail: str = ""
    halted: bool = False


class Observed(Model):
    now: float
    boot: str
    """Changes when the injector restarts."""
    links: list[Traffic]
    held: int
    """Requests and messages that the links still hold back."""
    intercepted: Intercepted | None = added(None)


class Called(Model):
    """How a Python job or a command job ended."""

    value: JsonValue = None
    error: str = ""
    exit_codes: list[int] = added([])
    """Of each run of a command. A negative one is the signal that ended it."""
    output: str = added("")
    """The masked end of what a command printed."""
    timed_out: bool = added(False)


class LinkStatus(Model):
    name: str
    protocol: str
    listen: str


class ProcessStatus(Model):
    name: str
    replica: int
    pid: int | None
    """Missing while the process is down."""
    address: str | None = None


class TargetStatus(Model):
    name: str
    reference: str
    state: Literal["opening", "open", "closing"]
    kept: bool
    """Stays open with no drill on it."""
    links: list[LinkStatus]
    processes: list[ProcessStatus]


class ClaimStatus(Model):
    target: str
    holder: str
    queue: list[str]


class ActiveFaults(Model):
    target: str
    fence: Fence
    faults: list[str]


class Status(Model):
    now: float
    boot: str
    pid: int
    halted: bool
    targets: list[TargetStatus]
    claims: list[ClaimStatus]
    faults: list[ActiveFaults]
    """Applied, or still being undone."""
    leftovers: list[str]


class Leftovers(Model):
    leftovers: list[str]


class Nothing(Model):
    """A request or an answer with nothing to say."""


class Inject(Model):
    ticket: Ticket
    fence: Fence
    delays: dict[int, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = Field(default_factory=dict)
    first_job: tuple[int, int] | None = added(None)
    """The generator and the index of the stage's first job, if a fault is aimed at one of its jobs."""


class OfLease(Model):
    fence: Fence
    seen: list[NonNegativeInt] = Field(default_factory=list)


class OfRun(Model):
    run_id: str
    keep_open: bool = False


class Read(Model):
    reference: str
    section: str
    name: str


class Call(Model):
    run_id: str
    variables: dict[str, JsonValue]
    timeout: Annotated[float, Field(allow_inf_nan=False)]


class NextJob(Model):
    run_id: str
    alone: str | None
    """The job's id, if no other will run beside it."""


class CheckAnswer(Model):
    run_id: str
    answer: JsonValue
    variables: dict[str, JsonValue]


class FindReply(Model):
    run_id: str
    job: str
    answer: str
    """The end of what the job printed or returned."""


class ReplyInAnswer(Model):
    """Digests of what surrounds the model's last reply in a job's answer. Both are missing if it is not in there."""

    around: str | None = None
    after: str | None = None


class Open(Model):
    reference: str


class Sweep(Model):
    stop_processes: bool = False


class LocalEndpoint(Model):
    """How a process that may read the injector's folder reaches it."""

    address: str
    token: str


class Halt(Model):
    on: bool


class MissingFile(Unavailable):
    """A declared file source does not exist, as before a system has written its first record."""
