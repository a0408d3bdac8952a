"""What all faults share."""

from typing import Literal

from pydantic import Field, PositiveInt

from drillyard.spec.model import Model, Name
from drillyard.spec.units import Share

Direction = Literal["request", "reply", "both"]
Moment = Literal["before_write", "after_write"]


class Match(Model):
    """Globs, all of which must hold."""

    method: str | None = None
    path: str | None = None
    header: dict[str, str] = Field(default_factory=dict)
    subject: str | None = None
    sql: str | None = None
    body: str | None = None
    jobs: Literal["own"] | None = None


class LinkFault(Model):
    kind: str
    link: Name
    match: Match | None = None
    tenant: Name | None = None
    share: Share = 1.0
    max_hits: PositiveInt | None = None
    direction: Direction | None = None
    """Left out, it is the direction natural to the kind of fault."""

    def __str__(self) -> str:
        return f"{self.kind} on link {self.link}"


class Trigger(Model):
    link: Name
    moment: Moment
    match: Match | None = None
