"""One unit of load. `{job_id}`, `{tenant}`, `{deadline_ms}`, a mix's `vars` and captured values fill its templates."""

from typing import Annotated

from pydantic import Field, JsonValue, PositiveFloat

from drillyard.spec.model import Model, Name
from drillyard.spec.units import PositiveDuration


class States(Model):
    """Where an answer gives the job's state, and which states are final."""

    state: str
    ok: Annotated[list[str], Field(min_length=1)]
    failed: list[str] = Field(default_factory=list)


class Poll(States):
    url: str
    every: PositiveDuration = 0.1


class HttpJob(Model):
    url: str
    method: str | None = None
    """Left out, it is POST with a body and GET without."""
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    body: str | None = None
    ok: list[int] | None = None
    capture: dict[str, str] = Field(default_factory=dict)
    poll: Poll | None = None


class TemporalJob(Model):
    address: str
    namespace: str = "default"
    api_key: str | None = None
    task_queue: str
    workflow: str
    id: str = "{job_id}"
    args: list[JsonValue] = Field(default_factory=list)
    capture: dict[str, str] = Field(default_factory=dict)
    result: States | None = None


class NatsJob(Model):
    """A request that awaits its reply or, with `jetstream`, a publish that awaits its acknowledgement."""

    url: str
    subject: str
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    jetstream: bool = False
    capture: dict[str, str] = Field(default_factory=dict)
    poll: Poll | None = None


class PythonJob(Model):
    """`module:function`, called on the injector's host with a dict of the job's variables."""

    call: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    interpreter: str | None = None
    capture: dict[str, str] = Field(default_factory=dict)
    result: States | None = None


class MixEntry(Model):
    weight: PositiveFloat = 1
    tenant: Name | None = None
    vars: dict[str, JsonValue] = Field(default_factory=dict)


class Job(Model):
    http: HttpJob | None = None
    temporal: TemporalJob | None = None
    nats: NatsJob | None = None
    python: PythonJob | None = None
    mix: list[MixEntry] = Field(default_factory=list)
