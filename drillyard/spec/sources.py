"""Where a system's own records and gauges are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from drillyard.spec.addresses import Url
from drillyard.spec.model import Argv, Model, exactly_one
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration

DateOrder = Literal["day_first", "month_first"]


class Sql(Model):
    dsn: str
    query: str


class Http(Model):
    url: Url
    headers: dict[str, str] = Field(default_factory=dict)
    path: JsonPath = "$"
    """Where the rows, or the number, stand in the reply."""


class Source(Model):
    """Exactly one of these gives the rows."""

    file: str | None = None
    sql: Sql | None = None
    http: Http | None = None
    command: Argv | None = None
    dates: DateOrder | None = None
    """How to read a date such as 01/02/2026."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, "file", "sql", "http", "command")
        return self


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
    query: str


class Backlog(Model):
    url: str
    stream: str
    consumer: str


class Probe(Model):
    """Exactly one of these gives the number."""

    sql: Sql | None = None
    http: Http | None = None
    command: Argv | None = None
    prometheus: Prometheus | None = None
    jetstream: Backlog | None = None
    every: PositiveDuration = 0.5

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, "sql", "http", "command", "prometheus", "jetstream")
        return self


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
