"""What every fault declares, and what the faults of each family share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from drillyard.spec.model import Model, Name, added
from drillyard.spec.protocols import Direction, MatchField, Outcome, Protocol
from drillyard.spec.units import Share

Moment = Literal["before_write", "after_write"]


class Match(Model):
    """Selects traffic. Each field is a glob, such as /orders/*, and all the given fields must match."""

    method: str | None = None
    path: str | None = None
    header: dict[str, str] = Field(default_factory=dict)
    subject: str | None = None
    sql: str | None = None
    body: str | None = None
    jobs: Literal["own"] | None = None
    """With `own`, only traffic that holds the id of one of this run's jobs."""
    model: str | None = added(None)
    """Calls to a model of this name."""
    turn: PositiveInt | None = added(None)
    """Calls to a model that ask for this turn of their conversation, counting from 1."""
    after_tool: str | None = added(None)
    """Calls to a model that hand it the result of this tool."""
    rpc: str | None = added(None)
    """JSON-RPC calls of this method, as in MCP and A2A."""
    tool: str | None = added(None)
    """MCP calls of this tool."""
    command: str | None = added(None)
    """A Redis command, or on Kafka `produce`, `fetch` or `commit`."""
    key: str | None = added(None)
    """A Redis key, or a channel of pub/sub."""
    exchange: str | None = added(None)
    """AMQP publishes to this exchange."""
    routing_key: str | None = added(None)
    """AMQP publishes with this routing key."""
    queue: str | None = added(None)
    """AMQP deliveries from this queue, and their acknowledgements."""
    topic: str | None = added(None)
    """A Kafka topic."""

    def patterns(self, protocol: Protocol) -> Iterator[tuple[str, MatchField, str]]:
        """Each given field that belongs to this protocol: its name, its description and its pattern."""
        for name, field in protocol.own_match_fields.items():
            if (pattern := getattr(self, name)) is not None:
                yield name, field, str(pattern)


class Trigger(Model):
    """Waits for a write on a link, and applies the fault just before or just after it."""

    link: Name
    moment: Moment
    match: Match | None = None
    nth: PositiveInt | None = added(None)
    """Waits for this matching write of a job, counting from 1."""
    job: PositiveInt | None = added(None)
    """Only this job of the stage, counting from 1. It needs a load with `jobs`."""


@dataclass(frozen=True)
class LinkTraffic:
    link: str
    share: float
    tenant: str | None
    """None for every tenant."""


@dataclass(frozen=True)
class BlastRadius:
    """The most that a fault can touch, in the terms of a target's `limits`."""

    traffic: LinkTraffic | None
    replicas_down: int


class BaseFault(Model):
    kind: str

    subject_field: ClassVar[str]
    """The field that names the link, process or command that the fault acts on."""

    @property
    def subject(self) -> str:
        return str(getattr(self, self.subject_field))

    @property
    def settings(self) -> dict[str, Any]:
        """As a drill file gives them, without the kind and the subject."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"kind", self.subject_field})

    @property
    def only_job(self) -> int | None:
        """The one job of its stage that it is aimed at, counting from 1."""
        return None

    @property
    def fails_a_call(self) -> bool:
        """Whether the caller gets an error, or no answer, for a call that it hits."""
        return True

    @property
    def ends_a_process(self) -> bool:
        return False

    @property
    def needs_seconds(self) -> float:
        """How long the fault must stay on after a hit, for that hit to be delivered in full."""
        return 0.0

    @property
    @abstractmethod
    def watched_link(self) -> str | None:
        """The link whose traffic decides when the fault hits."""

    @property
    @abstractmethod
    def blast_radius(self) -> BlastRadius: ...

    @abstractmethod
    def __str__(self) -> str: ...


class LinkFault(BaseFault):
    link: Name
    match: Match | None = None
    tenant: Name | None = None
    """Only the traffic of this tenant, as the link's `tenants` selects it."""
    share: Share = 1.0
    """Only this share of the matching traffic, picked at random."""
    max_hits: PositiveInt | None = None
    """The fault stops acting after this many hits."""
    direction: Direction | None = None
    """`request` is from the client to the upstream, and `reply` the way back. The default depends on the fault."""
    nth: PositiveInt | None = added(None)
    """Starts at this matching call of each job, counting from 1."""
    per_job: PositiveInt | None = added(None)
    """The most hits on each job."""
    jobs: Share | None = added(None)
    """Only this share of the jobs. The others are a control group."""
    job: PositiveInt | None = added(None)
    """Only this job of the stage, counting from 1. It needs a load with `jobs`."""

    subject_field = "link"
    outcome: ClassVar[Outcome]
    """What the fault needs the link's protocol to do."""
    hits_only_if: ClassVar[str] = ""
    """What else must be true for traffic that it selects to count as a hit."""

    @property
    def fails_a_call(self) -> bool:
        return self.outcome in ("cut", "refuse", "lose")

    @property
    def is_aimed(self) -> bool:
        """Whether it leaves some of the link's traffic alone."""
        return bool(self.match and self.match != Match()) or self.is_rationed or self.tenant is not None

    @property
    def is_rationed(self) -> bool:
        """Whether it leaves alone some of the traffic that it matches."""
        return self.share < 1 or self.max_hits is not None or self.goes_by_job

    @property
    def goes_by_job(self) -> bool:
        """Whether it hits only calls that are tied to one of the run's jobs."""
        return any((self.nth, self.per_job, self.jobs, self.job))

    @property
    def only_job(self) -> int | None:
        return self.job

    @property
    def watched_link(self) -> str:
        return self.link

    @property
    def blast_radius(self) -> BlastRadius:
        return BlastRadius(LinkTraffic(self.link, self.share * (self.jobs or 1), self.tenant), replicas_down=0)

    def default_direction(self, protocol: Protocol) -> Direction:
        return protocol.outcomes[self.outcome].direction

    def __str__(self) -> str:
        return f"{self.kind} on link {self.link}"
