"""Where a system's own records and gauges are read."""

from typing import Annotated, Literal

from pydantic import Field

from drillyard.spec.addresses import Url
from drillyard.spec.kinds import NotSecret, OneOfKinds, RunsOn
from drillyard.spec.model import Argv, Model
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration

DateOrder = Literal["day_first", "month_first"]


class Sql(Model):
    dsn: str
    query: Annotated[str, NotSecret]


class Http(Model):
    url: Url
    headers: dict[str, str] = Field(default_factory=dict)
    path: JsonPath = "$"
    """Where the rows, or the number, stand in the reply."""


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
    """Rows that belong to the job for which column `job_id` is what `equals` renders to."""

    job_id: str
    equals: str = "{job_id}"


class Effect(JobSource):
    each: dict[str, str] = Field(default_factory=dict)
    """Column to template: the effect is due once for each item of the list that the template names."""
    when: dict[str, str | list[str]] = Field(default_factory=dict)
    """The effect is due only where the job's `state`, `tenant` or variable has this value."""
    at: str | None = None
    """The column that dates a row, for a job's story."""


class Prometheus(Model):
    url: Url
    query: Annotated[str, NotSecret]


class Backlog(Model):
    url: str
    stream: str
    consumer: str


class Probe(OneOfKinds):
    """A number that is sampled throughout a run, such as a queue's length. Set exactly one kind of probe."""

    sql: Annotated[Sql | None, RunsOn.WORKER] = None
    http: Annotated[Http | None, RunsOn.WORKER] = None
    command: Annotated[Argv | None, RunsOn.INJECTOR] = None
    """A program and its arguments, run on the injector's host. It must print one number and exit with status 0."""
    prometheus: Annotated[Prometheus | None, RunsOn.WORKER] = None
    jetstream: Annotated[Backlog | None, RunsOn.WORKER] = None
    every: PositiveDuration = 0.5
    """The time between samples. The default is 500ms."""


class Trace(Model):
    """Recorded traffic, as OTLP JSON, JSON Lines or CSV. A span's attributes are its columns."""

    file: str
    at: str = "at"
    """The column of arrival times. A span arrives at its start."""
    tenant: str | None = None
    """The column that names the tenant. Left out, it is `tenant` if there is one."""
    vars: dict[str, str] = Field(default_factory=dict)
    """A job's variable to the column that fills it. Left out, each column is a variable of its own name."""
    span: str | None = None
    """A glob on the names of the spans to replay. Left out, root spans are replayed."""
    dates: DateOrder | None = None
