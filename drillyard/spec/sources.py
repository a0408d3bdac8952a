"""Where a system's own records and gauges are read."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from drillyard.spec.addresses import Url
from drillyard.spec.faults import Match
from drillyard.spec.kinds import NotSecret, OneOfKinds, RunsOn
from drillyard.spec.model import Argv, Misplaced, Model, Name, added, exactly_one
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration

DateOrder = Literal["day_first", "month_first"]


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a text encoding: give a name such as utf-8 or cp1252") from None
    return name


def _one_character(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise ValueError('must be one character, such as ";", or the word `tab`')
    return text


class Layout(Model):
    """How rows are written. What is left out is worked out from the text itself."""

    format: Literal["json", "jsonl", "csv", "text"] | None = added(None)
    """With `text`, each line is a row that has the one column `line`."""
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = added(None)
    """What separates the cells of CSV."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = added(None)
    """Needed for text that is neither UTF-8 nor UTF-16, as in `cp1252`."""

    @model_validator(mode="after")
    def _delimiter_is_for_csv(self) -> Self:
        if self.delimiter and self.format not in (None, "csv"):
            raise Misplaced(("delimiter",), f"is used only with CSV, and the format is {self.format}")
        return self


class Sql(Model):
    """One query, run by the worker with no right to write."""

    dsn: str
    """The database's URL: `postgresql://user@host/database`, `mysql://user@host/database` or `sqlite:///app.db`."""
    query: Annotated[str, NotSecret]
    """One SQL statement. In it, `:run_started` is the time at which the run started."""


class Pages(Model):
    """How to ask for the next page. A `Link` header is followed without this."""

    next: JsonPath | None = None
    """Where a page has the URL of the next one."""
    param: str | None = None
    """The query parameter that chooses a page. Without `from`, it counts up from its value in `url`, or from 1."""
    cursor: JsonPath | None = Field(default=None, alias="from")
    """Where a page has the value of `param` for the next one."""
    more: JsonPath | None = Field(default=None, alias="while")
    """Where a page says, with true or false, whether more follow."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        exactly_one(self, "next", "param")
        if self.cursor and not self.param:
            raise Misplaced(("from",), "needs `param`, the query parameter that takes this value")
        return self


class Http(Model):
    """A GET request, sent by the worker."""

    url: Url
    headers: dict[str, str] = Field(default_factory=dict)
    path: JsonPath = "$"
    """The JSON path of the rows, or of a probe's number, in the reply. The default is the entire reply."""
    pages: Pages | None = added(None)


class Redis(Model):
    """One Redis command that only reads, sent by the worker."""

    url: str
    """As in `redis://:password@host:6379/0`, or `rediss://` for TLS."""
    command: Argv
    """As in `[LRANGE, charges, 0, -1]`."""


class Source(OneOfKinds, Layout):
    """Where rows are read from. Set exactly one kind of source."""

    file: Annotated[str | None, RunsOn.INJECTOR] = None
    """A file of JSON Lines, JSON or CSV on the injector's host, or a pattern such as `charges.log*`."""
    sql: Annotated[Sql | None, RunsOn.WORKER] = None
    http: Annotated[Http | None, RunsOn.WORKER] = None
    redis: Annotated[Redis | None, RunsOn.WORKER] = added(None)
    command: Annotated[Argv | None, RunsOn.INJECTOR] = None
    """A program and its arguments, run on the injector's host. It must print the rows and exit with status 0."""
    dates: DateOrder | None = None
    """Whether a date such as 01/02/2026 has the day or the month first."""

    @model_validator(mode="after")
    def _layout_is_for_text(self) -> Self:
        for field in Layout.model_fields:
            if (self.sql or self.redis) and getattr(self, field):
                raise Misplaced((field,), "is used only with a `file`, `http` or `command` source")
        return self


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
    redis: Annotated[Redis | None, RunsOn.WORKER] = added(None)
    every: PositiveDuration = 0.5
    """The time between samples. The default is 500ms."""

    @model_validator(mode="after")
    def _one_request(self) -> Self:
        if self.http and self.http.pages:
            raise Misplaced(("http", "pages"), "cannot be used in a probe, which reads one number")
        return self


class Trace(Layout):
    """Recorded traffic to replay as load: spans in JSON, or rows in JSON Lines or CSV."""

    file: str
    at: str = "at"
    """The column that has each request's time. The default is `at`. For a span, its start time is used."""
    tenant: str | None = None
    """The column that names the tenant. The default is the column `tenant`, if there is one."""
    vars: dict[str, str] = Field(default_factory=dict)
    """Each job variable and the column that fills it. By default, each column fills the variable of the same name."""
    span: str | None = None
    """Replay the spans whose names match this pattern, where `*` is a wildcard. The default is all entry spans."""
    dates: DateOrder | None = None
    """Whether a date such as 01/02/2026 has the day or the month first."""
