"""What a target lets a drill disturb on a host: processes, containers and pods, and faults of its owner's own."""

import re
from typing import Annotated, Self

from pydantic import Field, Tag, model_validator

from drillyard.spec.addresses import Address, Url
from drillyard.spec.faults.host import Backend
from drillyard.spec.model import WORD_OR_OTHER, Argv, Misplaced, Model, added, exactly_one
from drillyard.spec.units import PositiveDuration


class Ready(Model):
    """How to tell that a process is ready, where an open port does not show it. Set exactly one."""

    http: Url | None = None
    """A URL that answers with a 2xx status once the process is ready."""
    command: Argv | None = None
    """A program that exits with status 0 once the process is ready."""
    log: str | None = None
    """A regular expression that the process's output matches once it is ready."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        exactly_one(self, "http", "command", "log")
        try:
            re.compile(self.log or "")
        except re.error as error:
            raise Misplaced(("log",), f"is not a regular expression: {error}") from None
        return self


class Pods(Model):
    namespace: str = "default"
    selector: Annotated[str, Field(min_length=1)]
    """A label selector, as in `app=worker`."""


class Process(Model):
    """A process that Drillyard starts (`command`) or finds. `{replica}` is its number, from 0."""

    command: Argv | None = None
    replicas: Annotated[int, Field(ge=1, le=100)] = 1
    env: dict[str, str] = Field(default_factory=dict)
    ready: Annotated[Annotated[Address, Tag("word")] | Annotated[Ready, Tag("other")], WORD_OR_OTHER] | None = None
    ready_within: PositiveDuration = 60.0
    pidfile: str | None = None
    restart: Argv | None = None
    container: str | None = added(None)
    """The name of a Docker or Podman container. In it, `{number}` is the replica's number from 1, as Compose counts."""
    pods: Pods | None = added(None)

    @property
    def backend(self) -> Backend:
        return "container" if self.container else "pods" if self.pods else "process"

    @model_validator(mode="after")
    def _started_or_found(self) -> Self:
        exactly_one(self, "command", "pidfile", "container", "pods")
        unused = ("env", "restart", "ready") if self.pods else ("env", "restart") if self.container else ()
        for field in (field for field in unused if getattr(self, field)):
            raise Misplaced((field,), f"cannot be used with `{self.backend}`")
        if self.container and self.replicas > 1 and not re.search(r"\{(replica|number)\}", self.container):
            raise Misplaced(("container",), "must hold {number} or {replica} to name the container of each replica")
        if self.command and self.restart:
            raise Misplaced(
                ("restart",),
                (
                    "is used only with `pidfile`: Drillyard restarts a process that has a `command` by running that "
                    "command again"
                ),
            )
        if not self.command and isinstance(self.ready, Ready) and self.ready.log:
            raise Misplaced(("ready", "log"), "needs a `command`: Drillyard sees the output only of what it starts")
        if self.pidfile and self.replicas > 1 and "{replica}" not in self.pidfile:
            raise Misplaced(("pidfile",), "must hold {replica} to name the file of each replica")
        return self


class Command(Model):
    """A fault of your own: `inject` starts it, `verify` exits 0 if it took effect, and `undo` ends it."""

    inject: Argv
    undo: Argv
    verify: Argv | None = None
    timeout: PositiveDuration = 30.0


class Experiment(Model):
    """An experiment of Chaos Mesh, or a ChaosEngine of Litmus."""

    manifest: str
    """Its YAML file, on the injector's host."""
    undone_within: PositiveDuration = 120.0
    """How long its controller has to remove the fault."""
