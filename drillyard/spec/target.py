"""A target file: what may be touched, and how the system is loaded and read."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from drillyard.spec import secrets
from drillyard.spec.addresses import Address, check_address, check_url, split
from drillyard.spec.checks import Check
from drillyard.spec.faults import Match
from drillyard.spec.faults.host import JOB_PROCESS
from drillyard.spec.interception import Intercept
from drillyard.spec.jobs import Job
from drillyard.spec.messages import nearest
from drillyard.spec.model import Location, Misplaced, Model, Name, added, digest_of
from drillyard.spec.processes import Command, Experiment, Process
from drillyard.spec.protocols import PROTOCOLS, ProtocolName, protocols_with
from drillyard.spec.sources import AnyEffect, Calls, CallsEffect, Effect, JobSource, Probe, Source, Trace
from drillyard.spec.spending import Price
from drillyard.spec.units import Duration, PositiveDuration, Share

LIVE = {"live": True}
"""The validation context of a target whose variables are filled in, and whose secrets therefore stay in place."""

PROGRAM = "stdio:"
"""Starts the host of a destination that is a program."""


def _check_server_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,49}", name):
        raise ValueError(
            f"{name!r} is not the name of an MCP server: use lower-case letters, digits and '-', as in `till` for "
            "`python till.py`. `drillyard mcp` prints the name that it uses"
        )


class Link(Model):
    """A proxy in front of one dependency. Point your system at `listen`, and the link forwards to `upstream`."""

    protocol: ProtocolName = "tcp"
    listen: Address | None = None
    """With `intercept`, or for `mcp-stdio`, it can be left out: Drillyard then brings the traffic to the link."""
    upstream: str
    """`host:port`. With TLS it is `https://host[:port]` or `tls://host:port`, and for `mcp-stdio` the server's name."""
    ca_file: str | None = None
    tenants: dict[Name, Match] = Field(default_factory=dict)
    deadline_header: str = "x-deadline-ms"
    tls: bool = added(False)
    """`listen` serves TLS, with a certificate from the injector's private authority."""
    reads: list[Match] = added([])
    """Calls that look like writes but change nothing, such as a search that is sent by POST."""

    @property
    def tls_scheme(self) -> str:
        """Empty unless the upstream speaks TLS."""
        return next((it for it in ("https://", "tls://") if self.upstream.startswith(it)), "")

    @property
    def destination(self) -> tuple[str, int]:
        if PROTOCOLS[self.protocol].upstream_is_a_program:
            return f"{PROGRAM}{self.upstream}", 0
        if not self.upstream.startswith("https://"):
            return split(self.upstream.removeprefix("tls://"))
        url = urlsplit(self.upstream)
        return url.hostname or "", url.port or 443

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        hosted = self.upstream.startswith("https://")
        if self.tls_scheme and self.tls_scheme != PROTOCOLS[self.protocol].tls_scheme:
            able = protocols_with(lambda each: each.tls_scheme == self.tls_scheme)
            raise Misplaced(
                ("upstream",), f"{'an' if hosted else 'a'} {self.tls_scheme} upstream needs `protocol: {able}`"
            )
        try:
            program = PROTOCOLS[self.protocol].upstream_is_a_program
            check = _check_server_name if program else check_url if hosted else check_address
            check(self.upstream.removeprefix("tls://"))
        except ValueError as error:
            raise Misplaced(("upstream",), str(error)) from None
        if hosted and "/" in self.upstream.removeprefix("https://").rstrip("/"):
            raise Misplaced(
                ("upstream",),
                "must not have a path, because a link forwards each request with the path that the client sent",
            )
        if self.ca_file and not self.tls_scheme and "${" not in self.upstream:
            raise Misplaced(
                ("ca_file",), "is used only with an https:// or tls:// upstream, and this link's is neither"
            )
        if self.tls and not (self.listen and PROTOCOLS[self.protocol].tls_scheme):
            able = protocols_with(lambda each: each.tls_scheme)
            raise Misplaced(("tls",), f"needs a `listen` address and `protocol: {able}`")
        if self.upstream == self.listen:
            raise Misplaced(("upstream",), "is the link's own `listen` address, so traffic would go round in a loop")
        return self


class Settle(Model):
    """How long to wait for late effects before the records are read. A plain duration means `at_least`."""

    at_least: Duration = 5.0
    until: Check | None = None
    within: PositiveDuration = 60.0


def _plain_settle(value: Any) -> Any:
    return value if isinstance(value, dict | Settle) else {"at_least": value}


def _plain_intercept(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


def parse_hours(text: str) -> tuple[timedelta, timedelta]:
    """When the span opens, and how long it lasts. It may run past midnight."""
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)\s*-\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)", text)
    if found:
        opens, closes = (timedelta(hours=int(found[i]), minutes=int(found[i + 1])) for i in (1, 3))
        if opens != closes:
            return opens, closes - opens + timedelta(days=closes < opens)
    raise ValueError(f"{text!r} is not a span of hours: write it as in 09:00-17:00")


def _check_key(key: str) -> str:
    if not re.fullmatch(r"ed25519:[A-Za-z0-9+/]{43}=", key):
        raise ValueError("not a public key: `drillyard authorize` prints yours, which starts with ed25519:")
    return key


class Limits(Model):
    """The most that any drill may do to this target. The injector enforces it."""

    fault_duration: PositiveDuration | None = None
    """The longest that one run's faults may last, over all its stages and attempts."""
    share: Share | None = None
    replicas_down: NonNegativeInt | None = None
    tenants: list[Name] | None = None
    hours: str | None = None
    """When faults are allowed, such as `09:00-17:00`, in `timezone`."""
    timezone: str = "UTC"

    @field_validator("hours")
    @classmethod
    def _check_hours(cls, hours: str | None) -> str | None:
        if hours is not None:
            parse_hours(hours)
        return hours

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone: write it as in Europe/Paris or UTC") from None
        return name


class Injector(Model):
    address: str
    token: str
    ca_file: str | None = None


class Origin(Model):
    """Where a target was read from, so that it can be read again."""

    file: str
    at: Location = ()
    """Its place in the file, if it is written inside a drill."""
    overrides: list[str] = Field(default_factory=list, repr=False)

    def __eq__(self, other: object) -> bool:
        """Two targets are equal wherever each was read from."""
        return other is None or isinstance(other, Origin)


class Target(Model):
    name: Name
    environment: Literal["dev", "staging", "production"] = "dev"
    env: dict[str, str] = Field(default_factory=dict)
    """Environment variables for every process, command and Python job."""
    workdir: str | None = added(None)
    """Where its programs run and its relative paths start. The default is the folder of this file."""
    intercept: Annotated[
        Intercept | None, BeforeValidator(_plain_intercept, json_schema_input_type=Intercept | bool | None)
    ] = added(None)
    links: dict[Name, Link] = Field(default_factory=dict)
    prices: dict[str, Price] = added({})
    """By a model's name or a glob. They take the place of the prices that Drillyard knows."""
    processes: dict[Name, Process] = Field(default_factory=dict)
    commands: dict[Name, Command] = Field(default_factory=dict)
    experiments: dict[Name, Experiment] = added({})
    job: Job | None = None
    effects: dict[Name, AnyEffect] = Field(default_factory=dict)
    invariants: dict[Name, Source] = Field(default_factory=dict)
    dispositions: JobSource | None = None
    steps: JobSource | None = None
    probes: dict[Name, Probe] = Field(default_factory=dict)
    traces: dict[Name, Trace] = Field(default_factory=dict)
    settle: Annotated[Settle, BeforeValidator(_plain_settle, json_schema_input_type=Settle | str)] = Field(
        default_factory=Settle
    )
    limits: Limits = Field(default_factory=Limits)
    sandboxed: bool = False
    """Set it if the synthetic jobs that Drillyard sends have no real effects. Production needs it to get any."""
    authorizers: list[Annotated[str, AfterValidator(_check_key)]] = Field(default_factory=list)
    """The public keys that may sign a production authorization."""
    injector: Injector | None = None
    folder: SkipJsonSchema[str | None] = Field(default=None, exclude=True)
    """Where relative paths start. It is bound to a host, so it is neither serialised nor digested."""
    origin: SkipJsonSchema[Origin | None] = Field(default=None, exclude=True)
    literals: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """The passwords and tokens that were written out in the file, by the variables that now stand in their places."""

    @model_validator(mode="before")
    @classmethod
    def _lift_secrets(cls, content: Any, info: ValidationInfo) -> Any:
        if not isinstance(content, dict) or info.context == LIVE:
            return content
        content, literals = secrets.lift(content)
        return {**content, "literals": {**content.get("literals", {}), **literals}} if literals else content

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        listeners: dict[str, str] = {}
        for name, link in self.links.items():
            if link.listen is None:
                if not (self.intercept or PROTOCOLS[link.protocol].upstream_is_a_program):
                    problem = "is required, unless the target has `intercept`, which steers connections to the link"
                    raise Misplaced(("links", name, "listen"), problem)
            elif listeners.setdefault(link.listen, name) != name and not link.listen.endswith(":0"):
                raise Misplaced(
                    ("links", name, "listen"),
                    f"link {listeners[link.listen]} already listens on this address: give each link its own",
                )
        started = (self.job and self.job.command) or any(process.command for process in self.processes.values())
        if self.intercept and not started:
            problem = "works on programs that Drillyard starts: add a `command` job, or a process with a `command`"
            raise Misplaced(("intercept",), problem)
        if until := self.settle.until:
            if until.metric.scope != "probe" or until.baseline_factor is not None:
                raise Misplaced(("settle", "until"), "must compare a probe with a number, as in probe.queue.last == 0")
            if (name := until.metric.name) not in self.probes:
                raise Misplaced(("settle", "until"), f"the target has no probe {name!r}{nearest(name, self.probes)}")
        return self

    @property
    def ledgers(self) -> dict[str, Effect]:
        """The effects that are read from the system's own records."""
        return {name: effect for name, effect in self.effects.items() if isinstance(effect, Effect)}

    @property
    def call_effects(self) -> dict[str, Calls]:
        return {name: effect.calls for name, effect in self.effects.items() if isinstance(effect, CallsEffect)}

    def is_job_process(self, name: str) -> bool:
        """Whether a fault on this `process` means a command job's own processes."""
        return name == JOB_PROCESS and name not in self.processes and bool(self.job and self.job.command)

    @property
    def runs_the_users_command(self) -> bool:
        """Its programs get the environment of the shell that started the run, as they would if typed there."""
        return bool(self.intercept or (self.job and self.job.command))

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.digest}"
