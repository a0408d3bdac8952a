"""One unit of load. `{job_id}`, `{tenant}`, `{deadline_ms}`, a mix's `vars` and captured values fill its templates."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, model_validator

from drillyard.spec.addresses import Address, Url
from drillyard.spec.kinds import OneOfKinds, RunsOn
from drillyard.spec.model import Argv, Misplaced, Model, Name, added, exactly_one
from drillyard.spec.paths import JsonPath
from drillyard.spec.units import PositiveDuration


class States(Model):
    """How to find the job's state in its answer, and which states mean that it has finished."""

    state: JsonPath
    """The JSON path of the state in the answer, as in `$.status`."""
    ok: Annotated[list[str], Field(min_length=1)]
    """The states that mean the job succeeded."""
    failed: list[str] = Field(default_factory=list)
    """The states that mean the job failed."""

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        if both := sorted(set(self.ok) & set(self.failed)):
            raise Misplaced(("failed",), f"state {both[0]!r} is listed in both `ok` and `failed`: keep it in one")
        return self


class Poll(States):
    """After the job is sent, request a URL repeatedly until the reply shows that the job has finished."""

    url: str
    """The URL to GET. It may use captured values, as in `http://api/orders/{order_id}`."""
    every: PositiveDuration = 0.1
    """The pause between requests. The default is 100ms."""


def _one_way_to_the_result(poll: Poll | None, result: States | None) -> None:
    if poll and result:
        raise Misplaced(
            ("result",), "cannot be used together with `poll`, which has its own `state`, `ok` and `failed`"
        )


class HttpJob(Model):
    """A job that is one HTTP request."""

    url: Url
    method: Annotated[str, Field(pattern=r"^[A-Za-z]+$")] | None = None
    """The default is POST if there is a body, and GET if there is none."""
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    body: str | None = None
    """A body of plain text. Use `json` for a JSON body."""
    ok: Annotated[list[Annotated[int, Field(ge=100, le=599)]], Field(min_length=1)] | None = None
    """The HTTP status codes that mean success. The default is any 2xx other than 202."""
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the answer: each variable's name and its JSON path, as in `order_id: $.id`."""
    poll: Poll | None = None
    result: States | None = added(None)
    """For a service that reports an error in the body of a successful reply."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        _one_way_to_the_result(self.poll, self.result)
        if self.json_body is not None and self.body is not None:
            raise Misplaced(("body",), "cannot be used together with `json`: keep one of them")
        return self


class ClientTls(Model):
    """Files on the worker's host, in PEM. With none of them, the server is verified by the system's certificates."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    """With `cert_file`, for a server that wants mutual TLS."""
    server_name: str | None = None
    """The name in the server's certificate, if that is not the one in `address`."""

    @model_validator(mode="after")
    def _a_whole_pair(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise Misplaced(("cert_file" if self.cert_file else "key_file",), "needs both `cert_file` and `key_file`")
        return self


class TemporalJob(Model):
    """A job that starts a Temporal workflow and waits for its result."""

    address: str
    namespace: str = "default"
    api_key: str | None = None
    tls: ClientTls | None = added(None)
    task_queue: str
    workflow: str
    id: str = "{job_id}"
    """The workflow id, which must differ for each job. The default is `{job_id}`."""
    task_timeout: PositiveDuration | None = None
    """The workflow task timeout. The default is the Temporal server's."""
    args: list[JsonValue] = Field(default_factory=list)
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the answer: each variable's name and its JSON path, as in `order_id: $.id`."""
    result: States | None = None


class GrpcJob(Model):
    """A job that is one gRPC call. If the server streams, its last message is the answer."""

    address: Address
    method: Annotated[str, Field(pattern=r"^[\w.]+/\w+$")]
    """As in `shop.Orders/Place`."""
    json_body: dict[str, JsonValue] = Field(default_factory=dict, alias="json")
    """The request, in the JSON form of its protobuf message."""
    headers: dict[str, str] = Field(default_factory=dict)
    descriptor: str | None = None
    """A file from `protoc --include_imports --descriptor_set_out`. The default is to ask the server by reflection."""
    tls: ClientTls | None = None
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the answer: each variable's name and its JSON path, as in `order_id: $.id`."""
    result: States | None = None


class NatsJob(Model):
    """A job that sends a NATS request and waits for the reply."""

    url: str
    subject: str
    headers: dict[str, str] = Field(default_factory=dict)
    json_body: JsonValue = Field(default=None, alias="json")
    jetstream: bool = False
    """If true, publish to JetStream and wait for the acknowledgement, instead of sending a request."""
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the answer: each variable's name and its JSON path, as in `order_id: $.id`."""
    poll: Poll | None = None
    result: States | None = added(None)
    """For a service that reports an error in the body of its reply."""

    @model_validator(mode="after")
    def _one_result(self) -> Self:
        _one_way_to_the_result(self.poll, self.result)
        return self


class PythonJob(Model):
    """A job that calls a Python function on the injector's host, with a dict of the job's variables."""

    call: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    """The function to call, written as `module:function`."""
    interpreter: str | None = None
    """The Python program to run it with. The default is the one that runs the injector."""
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the answer: each variable's name and its JSON path, as in `order_id: $.id`."""
    result: States | None = None


class CommandJob(Model):
    """A job that is one run of a program on the injector's host. Exit status 0 means that it succeeded."""

    run: Argv
    """The program and its arguments. It is run without a shell."""
    env: dict[str, str] = Field(default_factory=dict)
    failed: list[Annotated[int, Field(ge=1, le=255)]] = Field(default_factory=list)
    """The exit statuses that mean a definite refusal. After any other, nobody knows whether the job took effect."""
    rerun: Annotated[int, Field(ge=0, le=10)] = 0
    """How often the program is run again after a crash, as by its real supervisor."""
    capture: dict[str, JsonPath] = Field(default_factory=dict)
    """Values to keep from the JSON that it prints last: each variable's name and its JSON path."""
    result: States | None = None


def _plain_command(value: Any) -> Any:
    return {"run": value} if isinstance(value, list) else value


class Answer(Model):
    """How to tell whether what a job printed or returned is right. Set exactly one of `matches` and `call`."""

    matches: str | None = None
    """A regular expression that the answer must contain. It may use variables such as `{job_id}`."""
    call: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    """A function on the injector's host that takes the answer, and returns true if it is right."""
    interpreter: str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        exactly_one(self, "matches", "call")
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise Misplaced(("matches",), f"is not a regular expression: {error}") from None
        return self


class MixEntry(Model):
    """One variant of the job."""

    weight: PositiveFloat = 1
    """How often this entry is picked, relative to the other entries. The default is 1."""
    tenant: Name | None = None
    """The customer that these jobs belong to. It fills `{tenant}`, and checks can refer to it."""
    vars: dict[str, JsonValue] = Field(default_factory=dict)
    """Variables that fill `{name}` in the job's strings."""


class Job(OneOfKinds):
    """One unit of load. Set exactly one kind of job, and optionally `mix`."""

    http: Annotated[HttpJob | None, RunsOn.WORKER] = None
    temporal: Annotated[TemporalJob | None, RunsOn.WORKER] = None
    nats: Annotated[NatsJob | None, RunsOn.WORKER] = None
    grpc: Annotated[GrpcJob | None, RunsOn.WORKER] = added(None)
    python: Annotated[PythonJob | None, RunsOn.INJECTOR] = None
    command: Annotated[
        CommandJob | None,
        BeforeValidator(_plain_command, json_schema_input_type=CommandJob | list[str] | None),
        RunsOn.INJECTOR,
    ] = added(None)
    answer: Answer | None = added(None)
    mix: Annotated[list[MixEntry], Field(max_length=1000)] = Field(default_factory=list)
    """Variants of the job. Each job that is sent uses one entry, picked at random by `weight`."""

    @property
    def captured(self) -> set[str]:
        """The names of the values that are taken from a job's answer."""
        return set(self.settings.capture)
