"""What a worker and an injector say to each other. Times are on the injector's wall clock, which `now` gives."""

from typing import Literal

from pydantic import Field, JsonValue

from drillyard.judge.records import Hit, Traffic
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill
from drillyard.spec.model import Model

LEASE_SECONDS = 5.0
CLAIM_SECONDS = 30.0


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
    stage: int
    attempt: int


class FaultHits(Model):
    count: int
    first: int
    hits: list[Hit]


class Lease(Model):
    now: float
    state: Literal["active", "lapsed", "reverted"]
    """`lapsed`: the injector itself ended the faults, for want of renewal, at their expiry, at a halt or a restart."""
    applied_at: float | None = None
    lifted_at: float | None = None
    faults: list[FaultHits] = Field(default_factory=list)
    leftovers: list[str] = Field(default_factory=list)
    detail: str = ""


class Observed(Model):
    now: float
    boot: str
    """Changes when the injector restarts."""
    links: list[Traffic]
    held: int
    """Requests and messages that the links still hold back."""


class Called(Model):
    """How a Python job ended."""

    value: JsonValue = None
    error: str = ""
