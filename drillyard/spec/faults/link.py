"""The faults that act on a link's traffic."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from drillyard.spec.faults.base import LinkFault, Moment
from drillyard.spec.model import Misplaced, added, exactly_one
from drillyard.spec.protocols import Direction, Protocol
from drillyard.spec.units import ByteRate, Duration, PositiveDuration, Rate


class Latency(LinkFault):
    """Adds a delay to each round trip."""

    outcome = "delay"

    kind: Literal["latency"]
    delay: PositiveDuration | None = None
    times_jitter: PositiveFloat | None = None
    """In place of `delay`: this many standard deviations of the link's round trips in the baseline."""
    jitter: Duration = 0.0
    """Each delay is up to this much longer or shorter, at random."""

    @property
    def needs_seconds(self) -> float:
        return self.delay or 0.0

    @model_validator(mode="after")
    def _has_a_delay(self) -> Self:
        exactly_one(self, "delay", "times_jitter")
        if self.delay is not None and self.jitter > self.delay:
            raise Misplaced(("jitter",), "cannot be more than `delay`")
        return self


class Partition(LinkFault):
    """Holds all traffic until the rollback, as a broken network does."""

    outcome = "hold"

    kind: Literal["partition"]


class Reset(LinkFault):
    """Resets connections."""

    outcome = "cut"
    hits_only_if = "more bytes pass than `after_bytes`"

    kind: Literal["reset"]
    after_bytes: PositiveInt | None = None
    """Lets this many bytes through first, to cut a stream in the middle."""

    def default_direction(self, protocol: Protocol) -> Direction:
        return "reply" if self.after_bytes else super().default_direction(protocol)


class Bandwidth(LinkFault):
    """Limits how many bytes pass each second."""

    outcome = "pace"

    kind: Literal["bandwidth"]
    rate: ByteRate


class Slice(LinkFault):
    """Delivers bytes in small pieces, with a pause between them."""

    outcome = "pace"
    hits_only_if = "a message is longer than `size`"

    kind: Literal["slice"]
    size: PositiveInt = 16
    """The bytes in each piece."""
    pause: PositiveDuration = 0.01


class Error(LinkFault):
    """Answers with an error, and does not pass the request to the upstream."""

    outcome = "refuse"
    hits_only_if = "requests come faster than `above`"

    kind: Literal["error"]
    status: Annotated[int, Field(ge=400, le=599)] | None = None
    retry_after: Duration | None = None
    sqlstate: Annotated[str, Field(pattern=r"^[0-9A-Z]{5}$")] | None = None
    above: Rate | None = None
    """Makes it a rate limit: only the requests above this rate get the error."""
    moment: Moment = added("before_write")
    """With `after_write`, the upstream does the work, and the error takes the place of its reply."""
    body: JsonValue = added(None)
    """Text is sent as it is, and any other value as JSON."""
    headers: dict[str, str | int] = added({})
    code: str | None = added(None)
    """The name of the error on gRPC, Redis or Kafka, such as UNAVAILABLE."""

    @model_validator(mode="after")
    def _headers_can_be_sent(self) -> Self:
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not str(value).isprintable():
                raise Misplaced(("headers", name), "needs a name with no space or colon, and a value of one line")
            if name.lower() in ("content-length", "transfer-encoding", "connection"):
                raise Misplaced(("headers", name), "is set by the link itself")
        return self

    def default_direction(self, protocol: Protocol) -> Direction:
        return "reply" if self.moment == "after_write" else super().default_direction(protocol)


class DropReply(LinkFault):
    """Lets the upstream do the work, and drops its reply."""

    outcome = "lose"

    kind: Literal["drop_reply"]
    reset_after: Duration | None = added(None)
    """The connection is reset after this long, and not only when the stage ends."""

    def default_direction(self, protocol: Protocol) -> Direction:
        patterns = self.match.patterns(protocol) if self.match else ()
        drops_acks = any(pattern.startswith(field.ack_prefixes) for _, field, pattern in patterns)
        return "request" if drops_acks else super().default_direction(protocol)


class Duplicate(LinkFault):
    """Delivers a request or message twice."""

    outcome = "copy"

    kind: Literal["duplicate"]
    after: Duration = 0.0
    """How long after the original the copy is delivered."""

    @property
    def needs_seconds(self) -> float:
        return self.after


class Reorder(LinkFault):
    """Holds a request or message until a later one has passed."""

    outcome = "reorder"
    hits_only_if = "a later request or message arrives while one is held"

    kind: Literal["reorder"]


class Rewrite(LinkFault):
    """Renames, removes and sets fields of a JSON body. Fields are named by dotted paths, such as lines.price."""

    outcome = "edit"
    hits_only_if = "the body is JSON, and the fault changes it"

    kind: Literal["rewrite"]
    rename: dict[str, str] = Field(default_factory=dict)
    remove: list[str] = Field(default_factory=list)
    set: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.rename or self.remove or self.set):
            raise ValueError("needs at least one of rename, remove, set")
        return self
