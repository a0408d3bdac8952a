"""Where a system's own records and gauges are read."""

from pydantic import Field

from drillyard.spec.model import Model
from drillyard.spec.units import PositiveDuration


class Sql(Model):
    dsn: str
    query: str


class Http(Model):
    url: str
    headers: dict[str, str] = Field(default_factory=dict)
    path: str = "$"
    """Where the rows, or the number, stand in the reply."""


class Source(Model):
    """Exactly one of these gives the rows."""

    file: str | None = None
    sql: Sql | None = None
    http: Http | None = None
    command: list[str] | None = None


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
    url: str
    query: str


class Backlog(Model):
    url: str
    stream: str
    consumer: str


class Probe(Model):
    """Exactly one of these gives the number."""

    sql: Sql | None = None
    http: Http | None = None
    command: list[str] | None = None
    prometheus: Prometheus | None = None
    jetstream: Backlog | None = None
    every: PositiveDuration = 0.5
