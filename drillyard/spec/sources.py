"""Where a system's own records and gauges are read."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from drillyard.spec.addresses import Url
from drillyard.spec.faults import Match
from drillyard.spec.kinds import NotSecret, OneOfKinds, RunsOn
from drillyard.spec.model import Argv, Model, Name, added
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration

DateOrder = Literal["day_first", "month_first"]


class Sql(Model):
    """One PostgreSQL query, run by the worker in a read-only transaction."""

    dsn: str
    """The database's URL, as in `postgresql://user@host:5432/database`."""
    query: Annotated[str, NotSecret]
    """One SQL statement. In it, `:run_started` is the time at which the run started."""


class Http(Model):
    """One GET request, sent by the worker."""

    url: Url
    headers: dict[str, str] = Field(default_factory=dict)
    path: JsonPath = "$"
    """The JSON path of the rows, or of a probe's number, in the reply. The default is the entire reply."""


class Source(OneOfKinds):
    """Where rows are read from. Set exactly one kind of source."""

    file: Annotated[str | None, RunsOn.INJECTOR] = None
    """A file of JSON Lines, JSON or CSV on the injector's host."""
    sql: Annotated[Sql | None, RunsOn.WORKER] = None
    http: Annotated[Http | None, RunsOn.WORKER] = None
    command: Annotated[Argv | None, RunsOn.INJECTOR] = None
    """A program and its arguments, run on the injector's host. It must print the rows and exit with status 0."""
    dates: DateOrder | None = None
    """Whether a date such as 01/02/2026 has the day or the month first."""


class JobSource(Source):
    """A source whose rows each belong to one job."""

    job_id: str
    """The name of the column that says which job a row belongs to."""
    equals: str = "{job_id}"
    """The value that this column has for a job. The default is `{job_id}`; a captured value also works."""


class Effect(JobSource):
    """Something that each successful job must cause exactly once, and where it is recorded."""

    each: dict[str, str] = Field(default_factory=dict)
    """Expect one row for each item of a list. With `sku: "{items}"`, each item must appear once in column `sku`."""
    when: dict[str, str | list[str]] = Field(default_factory=dict)
    """Expect the effect only for jobs whose `state`, `tenant` or other variable has one of these values."""
    at: str | None = None
    """The column that has the time of the effect. Reports use it to show a job's events in order."""


class Calls(Model):
    link: Name
    match: Match = Field(default_factory=Match)


class CallsEffect(Model):
    """An effect that has no ledger: each matching call that the upstream accepted counts as one."""

    calls: Calls


def _calls_or_ledger(value: Any) -> str:
    return "word" if isinstance(value, CallsEffect) or (isinstance(value, dict) and "calls" in value) else "other"


AnyEffect = Annotated[
    Annotated[Effect, Tag("other")] | Annotated[CallsEffect, Tag("word")], Discriminator(_calls_or_ledger)
]


class Prometheus(Model):
    """An instant query that returns one number."""

    url: Url
    """The address of the Prometheus server."""
    query: Annotated[str, NotSecret]


class Backlog(Model):
    """The number of messages that a NATS JetStream consumer has not yet received or acknowledged."""

    url: str
    stream: str
    consumer: str


class Lag(Model):
    """The number of a Kafka topic's records that a consumer group has not yet committed."""

    brokers: str
    """One or more `host:port`, with commas between."""
    topic: str
    group: str


class Probe(OneOfKinds):
    """A number that is sampled throughout a run, such as a queue's length. Set exactly one kind of probe."""

    sql: Annotated[Sql | None, RunsOn.WORKER] = None
    http: Annotated[Http | None, RunsOn.WORKER] = None
    command: Annotated[Argv | None, RunsOn.INJECTOR] = None
    """A program and its arguments, run on the injector's host. It must print one number and exit with status 0."""
    prometheus: Annotated[Prometheus | None, RunsOn.WORKER] = None
    jetstream: Annotated[Backlog | None, RunsOn.WORKER] = None
    kafka: Annotated[Lag | None, RunsOn.WORKER] = added(None)
    every: PositiveDuration = 0.5
    """The time between samples. The default is 500ms."""


class Trace(Model):
    """Recorded traffic to replay as load, in OTLP JSON, JSON Lines or CSV."""

    file: str
    at: str = "at"
    """The column that has each request's time. The default is `at`. For a span, its start time is used."""
    tenant: str | None = None
    """The column that names the tenant. The default is the column `tenant`, if there is one."""
    vars: dict[str, str] = Field(default_factory=dict)
    """Each job variable and the column that fills it. By default, each column fills the variable of the same name."""
    span: str | None = None
    """Replay the spans whose names match this pattern, where `*` is a wildcard. The default is all root spans."""
    dates: DateOrder | None = None
    """Whether a date such as 01/02/2026 has the day or the month first."""
