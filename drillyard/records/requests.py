"""The inputs of workflows and activities. Temporal's histories store them, so their fields must stay readable."""

from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from drillyard.records.exploration import Exploration
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.model import Model, digest_of

RunKind = Literal["drill", "suite", "repeat", "exploration"]
_WORKFLOWS: dict[RunKind, str] = {
    "drill": "drillyard.Drill",
    "suite": "drillyard.Suite",
    "repeat": "drillyard.Suite",
    "exploration": "drillyard.Explore",
}
NO_REGRESSION = {"gate": "no-regression"}
"""The label of a run that must also be no worse than the last one that passed."""
HALTED = "all drills are halted by `drillyard stop --all`. Run `drillyard resume --all` to allow them again"


@dataclass(frozen=True)
class Heading:
    """What identifies a run before it has a result."""

    run_id: str
    kind: str
    drill: str
    target: str
    request_digest: str
    labels: dict[str, str] = field(default_factory=dict)
    parent: str | None = None


class RunRequest(Model):
    """Holds `drill` or `suite`. Targets are kept by name and digest alone, however they were given."""

    drill: Drill | None = None
    suite: Suite | None = None
    repeat: int = Field(default=1, ge=1, le=100)
    seed: int | None = Field(default=None, ge=0, lt=2**53)
    labels: dict[str, str] = Field(default_factory=dict, max_length=50)
    authorizations: list[Authorization] = Field(default_factory=list)
    command: list[str] = Field(default_factory=list)
    parent: str | None = None
    keep_open: bool = False
    """Leaves the target's processes running for a moment, for the next drill of a series."""
    learn_writes: bool = False
    exploration: Exploration | None = None
    """Makes `drill` the template for an exploration's drills."""

    @field_validator("drill")
    @classmethod
    def _drill_by_reference(cls, drill: Drill | None) -> Drill | None:
        return drill and drill.by_reference()

    @field_validator("suite")
    @classmethod
    def _suite_by_reference(cls, suite: Suite | None) -> Suite | None:
        return suite and suite.model_copy(update={"drills": [drill.by_reference() for drill in suite.drills]})

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.drill is None) == (self.suite is None):
            raise ValueError("give either a drill or a suite")
        return self

    @property
    def drills(self) -> list[Drill]:
        return self.suite.drills if self.suite else [self.drill] if self.drill else []

    @property
    def name(self) -> str:
        return self.suite.name if self.suite else self.drills[0].name

    @property
    def kind(self) -> RunKind:
        if self.exploration:
            return "exploration"
        return "suite" if self.suite else "repeat" if self.repeat > 1 else "drill"

    @property
    def workflow(self) -> str:
        return _WORKFLOWS[self.kind]

    def members(self, run_id: str) -> list["RunRequest"]:
        """The runs that a suite or a repeat is made of. Each starts the target's own processes again."""
        member = self.model_copy(update={"suite": None, "parent": run_id})
        if self.suite:
            return [member.model_copy(update={"drill": drill}) for drill in self.suite.drills]
        seeds = [None if self.seed is None else self.seed + index for index in range(self.repeat)]
        return [member.model_copy(update={"repeat": 1, "seed": seed}) for seed in seeds]

    def heading(self, run_id: str) -> Heading:
        targets = ", ".join(dict.fromkeys(drill.target_name for drill in self.drills))
        explored = [self.exploration.model_dump(mode="json")] if self.exploration else []
        digest = digest_of([self.name, [drill.digest for drill in self.drills], self.repeat, self.labels, *explored])
        return Heading(run_id, self.kind, self.name, targets, digest, self.labels, self.parent)


class Opening(Model):
    run_id: str
    request: RunRequest


class Step(Model):
    run_id: str
    stage: int = 0
    attempt: int = 0
    learn_writes: bool = False


class Closing(Opening):
    why: Literal["completed", "stopped", "refused", "broken"]
    detail: str = ""


class Turn(Opening):
    left: float
    """The seconds that remain of the exploration's budget."""


class Choice(Model):
    drill: Drill | None
