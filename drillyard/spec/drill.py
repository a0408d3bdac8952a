"""A drill file, and a suite of them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, PositiveInt, Tag, field_validator, model_validator

from drillyard.spec.checks import Check, Condition, parse_check
from drillyard.spec.faults import Fault
from drillyard.spec.model import Location, Misplaced, Model, Title, digest_of
from drillyard.spec.target import Target
from drillyard.spec.units import PositiveDuration, Rate, Share

MAX_RATE = 10_000
MAX_JOBS = 10_000_000


class Replay(Model):
    """Load from one of the target's recorded traces."""

    trace: str
    speed: Annotated[float, Field(ge=0.001, le=100_000)] = 1.0


class Load(Model):
    rate: Rate = 5.0
    deadline: PositiveDuration = 30.0
    max_jobs: PositiveInt | None = None
    replay: Replay | None = None

    @field_validator("rate")
    @classmethod
    def _within_reach(cls, rate: float) -> float:
        if rate > MAX_RATE:
            raise ValueError(f"is above the limit of {MAX_RATE}/s")
        return rate


def _is_word(value: Any) -> str:
    return "word" if isinstance(value, str) else "other"


# With these, a mistake is reported once, for the form that was meant, and not once for each member of the union.
_Load = Annotated[Annotated[Load, Tag("other")] | Annotated[Literal["none"], Tag("word")], Discriminator(_is_word)]
_Target = Annotated[Annotated[Target, Tag("other")] | Annotated[str, Tag("word")], Discriminator(_is_word)]


class Stage(Model):
    name: Title
    duration: PositiveDuration = 30.0
    faults: Annotated[list[Fault], Field(min_length=1, max_length=32)]
    expect: list[Check] = Field(default_factory=list)


class Drill(Model):
    name: Title
    hypothesis: str = ""
    target: _Target
    """The target itself, or `NAME` or `NAME@DIGEST` of one that the worker has registered."""
    target_settings: dict[str, JsonValue] = Field(default_factory=dict)
    """For a built-in target."""
    load: _Load = Field(default_factory=Load)
    baseline: PositiveDuration = 30.0
    stages: Annotated[list[Stage], Field(min_length=1, max_length=100)]
    steady_state: list[Check] = Field(default_factory=lambda: [parse_check("success_rate >= 90%")])
    stop_when: list[Check] = Field(default_factory=list)
    expect: list[Check] = Field(default_factory=list)
    window: PositiveDuration = 5.0
    confidence: Share | Literal["none"] = 0.95
    recover_within: PositiveDuration = 60.0

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        for index, stage in enumerate(self.stages):
            if any(earlier.name == stage.name for earlier in self.stages[:index]):
                raise Misplaced(("stages", index, "name"), f"two stages are named {stage.name!r}")
        if self.confidence != "none" and not 0.5 <= self.confidence < 1:
            raise Misplaced(("confidence",), "must be at least 50% and under 100%, or none")
        if isinstance(self.load, Load) and not self.load.replay:
            jobs = self.load.rate * (self.baseline + sum(stage.duration for stage in self.stages))
            if min(jobs, self.load.max_jobs or jobs) > MAX_JOBS:
                raise Misplaced(("load",), f"would send {jobs:,.0f} jobs, and the limit is {MAX_JOBS:,}")
        return self

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not self.steady_state:
            raise Misplaced(("steady_state",), "needs a check: without one, neither health nor recovery can be shown")
        for at, check in self.checks():
            metric, live = check.metric, at[0] in ("steady_state", "stop_when")
            if live and not metric.kind.live:
                raise Misplaced(at, f"{metric} is known only afterwards, so it belongs in `expect`")
            if metric.kind.after_stage and check.baseline_factor is not None:
                raise Misplaced(at, f"the baseline has no {metric}: compare it with a duration")
            if self.load == "none" and metric.kind.needs_load:
                advice = "give `steady_state` a check" if at[0] == "steady_state" else "use a check"
                raise Misplaced(at, f"with `load: none` there is no {metric}: {advice} such as probe.NAME.max < 10")
        return self

    def checks(self) -> Iterator[tuple[Location, Condition]]:
        """Every check, with its place in the file."""
        for field in ("steady_state", "stop_when", "expect"):
            yield from (((field, index), check) for index, check in enumerate(getattr(self, field)))
        for number, stage in enumerate(self.stages):
            yield from ((("stages", number, "expect", index), check) for index, check in enumerate(stage.expect))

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
