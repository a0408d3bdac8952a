"""One unit of load. `{job_id}`, `{tenant}`, `{deadline_ms}`, a mix's `vars` and captured values fill its templates."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from drillyard.spec.addresses import Url
from drillyard.spec.kinds import OneOfKinds, RunsOn
from drillyard.spec.model import Misplaced, Model, Name
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration


class States(Model):
    """Where an answer gives the job's state, and which states are final."""

    state: JsonPath
    ok: Annotated[list[str], Field(min_length=1)]
    failed: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        if both := sorted(set(self.ok) & set(self.failed)):
            raise Misplaced(("failed",), f"state {both[0]!r} cannot be both ok and failed")
        return self


class Poll(States):
    url: str
    every: PositiveDuration = 0.1


class HttpJob(Model):
    url: Url
    method: Annotated[str, Field(pattern=r"^[A-Za-z]+$")] | None = None
    """Left out, it is POST with a body and GET without."""
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    body: str | None = None
    ok: Annotated[list[Annotated[int, Field(ge=100, le=599)]], Field(min_length=1)] | None = None
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    poll: Poll | None = None

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.json_body is not None and self.body is not None:
            raise Misplaced(("body",), "cannot be given beside `json`")
        return self


class TemporalJob(Model):
    address: str
    namespace: str = "default"
    api_key: str | None = None
    task_queue: str
    workflow: str
    id: str = "{job_id}"
    task_timeout: PositiveDuration | None = None
    """The workflow task timeout. Left out, it is the server's."""
    args: list[JsonValue] = Field(default_factory=list)
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    result: States | None = None


class NatsJob(Model):
    """A request that awaits its reply or, with `jetstream`, a publish that awaits its acknowledgement."""

    url: str
    subject: str
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    jetstream: bool = False
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    poll: Poll | None = None


class PythonJob(Model):
    """`module:function`, called on the injector's host with a dict of the job's variables."""

    call: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    interpreter: str | None = None
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    result: States | None = None


class MixEntry(Model):
    weight: PositiveFloat = 1
    tenant: Name | None = None
    vars: dict[str, JsonValue] = Field(default_factory=dict)


class Job(OneOfKinds):
    """One unit of load. Set exactly one kind of job, and optionally `mix`."""

    http: Annotated[HttpJob | None, RunsOn.WORKER] = None
    temporal: Annotated[TemporalJob | None, RunsOn.WORKER] = None
    nats: Annotated[NatsJob | None, RunsOn.WORKER] = None
    python: Annotated[PythonJob | None, RunsOn.INJECTOR] = None
    mix: Annotated[list[MixEntry], Field(max_length=1000)] = Field(default_factory=list)
    """Variants of the job. Each job that is sent uses one entry, picked at random by `weight`."""

    @property
    def captured(self) -> set[str]:
        """The names of the values that are taken from a job's answer."""
        return set(self.settings.capture)
