"""A target file: what may be touched, and how the system is loaded and read."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from drillyard.spec.checks import Check
from drillyard.spec.faults import Match
from drillyard.spec.jobs import Job
from drillyard.spec.model import Model, Name, digest_of
from drillyard.spec.sources import Effect, JobSource, Probe, Source
from drillyard.spec.units import Duration, PositiveDuration, Share

Protocol = Literal["tcp", "http", "nats", "postgres"]
Argv = Annotated[list[str], Field(min_length=1)]


class Link(Model):
    protocol: Protocol = "tcp"
    listen: str
    upstream: str
    """`host:port`, or `https://host[:port]` on an `http` link."""
    ca_file: str | None = None
    tenants: dict[Name, Match] = Field(default_factory=dict)
    deadline_header: str = "x-deadline-ms"


class Process(Model):
    """Started by the injector (`command`), or already running (`pidfile`). `{replica}` counts from 0."""

    command: Argv | None = None
    replicas: Annotated[int, Field(ge=1, le=100)] = 1
    env: dict[str, str] = Field(default_factory=dict)
    ready: str | None = None
    ready_within: PositiveDuration = 60.0
    pidfile: str | None = None
    restart: Argv | None = None


class Command(Model):
    inject: Argv
    undo: Argv
    verify: Argv | None = None
    timeout: PositiveDuration = 30.0


class Settle(Model):
    """A plain duration in a file stands for `at_least`."""

    at_least: Duration = 5.0
    until: Check | None = None
    within: PositiveDuration = 60.0


class Limits(Model):
    """The blast radius, which the injector enforces."""

    fault_duration: PositiveDuration | None = None
    share: Share | None = None
    replicas_down: PositiveInt | None = None
    tenants: list[Name] | None = None
    hours: str | None = None
    """`09:00-17:00`, in `timezone`."""
    timezone: str = "UTC"


class Injector(Model):
    address: str
    token: str
    ca_file: str | None = None


class Target(Model):
    name: Name
    environment: Literal["dev", "staging", "production"] = "dev"
    env: dict[str, str] = Field(default_factory=dict)
    """Given to every process, command and Python job."""
    links: dict[Name, Link] = Field(default_factory=dict)
    processes: dict[Name, Process] = Field(default_factory=dict)
    commands: dict[Name, Command] = Field(default_factory=dict)
    job: Job | None = None
    effects: dict[Name, Effect] = Field(default_factory=dict)
    invariants: dict[Name, Source] = Field(default_factory=dict)
    dispositions: JobSource | None = None
    steps: JobSource | None = None
    probes: dict[Name, Probe] = Field(default_factory=dict)
    settle: Settle = Field(default_factory=Settle)
    limits: Limits = Field(default_factory=Limits)
    sandboxed: bool = False
    """Says that the side effects of synthetic jobs reach nothing real."""
    authorizers: list[str] = Field(default_factory=list)
    """The public keys that may sign a production authorization."""
    injector: Injector | None = None
    folder: str | None = Field(default=None, exclude=True)
    """Where relative paths start. It is bound to a host, so it is neither serialised nor digested."""

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump(mode="json", exclude_defaults=True))
