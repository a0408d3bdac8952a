"""The faults that act on a link's traffic."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from drillyard.spec.faults.base import LinkFault
from drillyard.spec.model import Misplaced, exactly_one
from drillyard.spec.units import ByteRate, Duration, PositiveDuration, Rate


class Latency(LinkFault):
    kind: Literal["latency"]
    delay: PositiveDuration | None = None
    times_jitter: PositiveFloat | None = None
    """In place of `delay`: this many times the link's own jitter in the baseline."""
    jitter: Duration = 0.0

    @model_validator(mode="after")
    def _has_a_delay(self) -> Self:
        exactly_one(self, "delay", "times_jitter")
        if self.delay is not None and self.jitter > self.delay:
            raise Misplaced(("jitter",), "cannot be more than `delay`")
        return self


class Partition(LinkFault):
    kind: Literal["partition"]


class Reset(LinkFault):
    kind: Literal["reset"]
    after_bytes: PositiveInt | None = None
    """Lets this much through first, to cut a stream in the middle."""


class Bandwidth(LinkFault):
    kind: Literal["bandwidth"]
    rate: ByteRate


class Error(LinkFault):
    kind: Literal["error"]
    status: Annotated[int, Field(ge=400, le=599)] | None = None
    retry_after: Duration | None = None
    sqlstate: Annotated[str, Field(pattern=r"^[0-9A-Z]{5}$")] | None = None
    above: Rate | None = None


class DropReply(LinkFault):
    kind: Literal["drop_reply"]


class Duplicate(LinkFault):
    kind: Literal["duplicate"]
    after: Duration = 0.0
    """How long after the original the copy is delivered."""


class Reorder(LinkFault):
    kind: Literal["reorder"]


class Rewrite(LinkFault):
    """Fields are named by dotted paths."""

    kind: Literal["rewrite"]
    rename: dict[str, str] = Field(default_factory=dict)
    remove: list[str] = Field(default_factory=list)
    set: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.rename or self.remove or self.set):
            raise ValueError("needs at least one of rename, remove, set")
        return self
