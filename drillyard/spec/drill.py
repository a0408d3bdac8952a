"""A drill file, and a suite of them."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from drillyard.spec.checks import Check, parse_check
from drillyard.spec.faults import Fault
from drillyard.spec.model import Model, Title, digest_of
from drillyard.spec.target import Target
from drillyard.spec.units import PositiveDuration, Rate, Share


class Replay(Model):
    """Load from one of the target's recorded traces."""

    trace: str
    speed: PositiveFloat = 1.0


class Load(Model):
    rate: Rate = 5.0
    deadline: PositiveDuration = 30.0
    max_jobs: PositiveInt | None = None
    replay: Replay | None = None


class Stage(Model):
    name: Title
    duration: PositiveDuration = 30.0
    faults: Annotated[list[Fault], Field(min_length=1, max_length=32)]
    expect: list[Check] = Field(default_factory=list)


class Drill(Model):
    name: Title
    hypothesis: str = ""
    target: Target | str
    """The target itself, or `NAME` or `NAME@DIGEST` of one that the worker has registered."""
    target_settings: dict[str, JsonValue] = Field(default_factory=dict)
    """For a built-in target."""
    load: Load | Literal["none"] = Field(default_factory=Load)
    baseline: PositiveDuration = 30.0
    stages: Annotated[list[Stage], Field(min_length=1, max_length=100)]
    steady_state: list[Check] = Field(default_factory=lambda: [parse_check("success_rate >= 90%")])
    stop_when: list[Check] = Field(default_factory=list)
    expect: list[Check] = Field(default_factory=list)
    window: PositiveDuration = 5.0
    confidence: Share | Literal["none"] = 0.95
    recover_within: PositiveDuration = 60.0

    @property
    def target_name(self) -> str:
        return self.target_reference.partition("@")[0]

    @property
    def target_reference(self) -> str:
        return self.target if isinstance(self.target, str) else f"{self.target.name}@{self.target.digest}"

    def by_reference(self) -> "Drill":
        """The form that travels through Temporal: it names its target and holds nothing of it."""
        return self.model_copy(update={"target": self.target_reference})

    @property
    def digest(self) -> str:
        return digest_of(self.by_reference().model_dump(mode="json", exclude_defaults=True))


class Suite(Model):
    name: Title
    drills: Annotated[list[Drill], Field(min_length=1, max_length=100)]
