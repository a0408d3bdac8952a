"""A drill file, and a suite of them."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, Tag, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from drillyard.spec.checks import Check, Condition, parse_check
from drillyard.spec.faults import Fault, LinkFault, ModelFault
from drillyard.spec.model import WORD_OR_OTHER, Location, Misplaced, Model, Title, added, digest_of
from drillyard.spec.spending import Spent
from drillyard.spec.target import Target
from drillyard.spec.units import Duration, PositiveDollars, PositiveDuration, Rate, Share

MAX_RATE = 10_000
MAX_JOBS = 10_000_000
MAX_FAULTS = 32
MAX_FAULTS_OF_CASES = 2000
_SLACK = 2.0
"""Seconds that it may take, beyond a job's deadline, to learn that the job has ended and to start the next."""


class Replay(Model):
    """Sends jobs at the times that one of the target's `traces` recorded, and not at a fixed rate."""

    trace: str
    speed: Annotated[float, Field(ge=0.001, le=100_000)] = 1.0
    """How many times faster than recorded."""


class Load(Model):
    """The jobs that Drillyard sends to the system during the drill."""

    rate: Rate = 5.0
    """How often a job is sent, such as 5/s."""
    deadline: PositiveDuration = 30.0
    """A job that takes longer than this counts as failed."""
    max_jobs: PositiveInt | None = None
    """No more jobs than this are sent in one run."""
    replay: Replay | None = None
    jobs: Annotated[int, Field(ge=1, le=100_000)] | None = added(None)
    """In place of `rate`: each phase sends exactly this many jobs, and lasts until they have ended."""
    concurrency: Annotated[int, Field(ge=1, le=1000)] | None = added(None)
    """With `jobs`: how many run at once. The default is 1."""
    every: Duration = added(0.0)
    """With `jobs`: the least time between the starts of two jobs."""
    linger: Duration = added(0.0)
    """With `jobs`: how long the faults stay on after a stage's last job, for work that goes on after the answer."""
    baseline_jobs: Annotated[int, Field(ge=0, le=100_000)] | None = added(None)
    """With `jobs`: how many the baseline sends, if that is another number."""
    mix: list[PositiveInt] = added([])
    """With `jobs`: the entries of the job's `mix` to use in turn, counting from 1, in place of random picks."""
    max_spend: PositiveDollars | None = added(None)
    """The run stops once its calls to models have cost this much, such as $2."""
    max_tokens: PositiveInt | None = added(None)
    """The run stops once its calls to models have used this many tokens."""
    max_model_calls: PositiveInt | None = added(None)
    """The run stops once it has made this many calls to models."""

    @property
    def in_baseline(self) -> int:
        return (self.jobs or 0) if self.baseline_jobs is None else self.baseline_jobs

    @property
    def one_at_a_time(self) -> bool:
        return self.jobs is not None and (self.concurrency or 1) == 1

    def longest(self, jobs: int) -> float:
        """How long so many counted jobs can take."""
        return math.ceil(jobs / (self.concurrency or 1)) * (self.deadline + _SLACK) + jobs * self.every + self.linger

    @field_validator("rate")
    @classmethod
    def _within_reach(cls, rate: float) -> float:
        if rate > MAX_RATE:
            raise ValueError(f"is above the limit of {MAX_RATE}/s")
        return rate


_Load = Annotated[Annotated[Load, Tag("other")] | Annotated[Literal["none"], Tag("word")], WORD_OR_OTHER]
_Target = Annotated[Annotated[Target, Tag("other")] | Annotated[str, Tag("word")], WORD_OR_OTHER]
_DEFAULT_STEADY_STATE = parse_check("success_rate >= 90%")


LEARN, WATCH = "explore/learn", "explore/watch"
"""The names of the drills that learn what a program connects to, and which calls a job makes."""


class Exploring(Model):
    """Marks a drill that `explore` made, and says how far the exploration is."""

    role: Literal["learn", "watch", "cases", "confirm"]
    """`learn` and `watch` have no stage. `cases` gives each job its own faults, and runs to its end in any case."""
    decided: int = 0
    total: int = 0
    restart: bool = False
    """The target's processes start anew, since an earlier drill may have left them in a bad state."""
    soonest: float | None = None
    """While the machine has processor time to spare, jobs start this many seconds apart, and not `load.every`."""
    recording: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    """Names the model replies that the exploration's drills share. Without it, every call goes to the provider."""
    spent: Spent | None = None
    """By the exploration's earlier drills. The load's caps apply to all of them together."""


class Stage(Model):
    """A period during which some faults are active."""

    name: Title
    duration: PositiveDuration = 30.0
    faults: Annotated[list[Fault], Field(min_length=1, json_schema_extra={"maxItems": MAX_FAULTS})]
    expect: list[Check] = Field(default_factory=list)
    """Checks that must hold in this stage, in addition to the drill's `expect`."""

    @property
    def treated_share(self) -> float | None:
        """The share of the jobs that its faults may hit, if the other jobs are a control group."""
        shares = {fault.jobs if isinstance(fault, LinkFault) else None for fault in self.faults}
        return shares.pop() if len(shares) == 1 else None

    @model_validator(mode="after")
    def _few_enough_faults(self) -> Self:
        most = MAX_FAULTS_OF_CASES if all(fault.only_job for fault in self.faults) else MAX_FAULTS
        if len(self.faults) > most:
            raise Misplaced(("faults",), f"has {len(self.faults)} faults, and the limit is {most}")
        return self


class Drill(Model):
    """One experiment: the load to send, the faults to inject, and what must hold."""

    name: Title
    hypothesis: str = ""
    """What you expect to happen, in your own words. Reports quote it."""
    target: _Target
    """The target itself, or `NAME` or `NAME@DIGEST` of one that the worker has registered."""
    target_settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings for a built-in target, such as the size of the reference mesh."""
    load: _Load = Field(default_factory=Load)
    warmup: Duration = added(0.0)
    """How long the load runs before the baseline begins, so that caches and workers are warm."""
    baseline: PositiveDuration = 30.0
    """How long the system is measured before the first fault."""
    stages: Annotated[list[Stage], Field(max_length=100, json_schema_extra={"minItems": 1})]
    steady_state: list[Check] = Field(default_factory=lambda: [_DEFAULT_STEADY_STATE])
    """Checks that define a healthy system. They must hold in the baseline, and again after each stage."""
    stop_when: list[Check] = Field(default_factory=list)
    """If one of these becomes true during a stage, the faults are removed at once and the run fails."""
    expect: list[Check] = Field(default_factory=list)
    """Checks that must hold in every stage."""
    window: PositiveDuration = 5.0
    """The span of time over which `stop_when` and recovery are measured."""
    confidence: Share | Literal["none"] = 0.95
    """How sure Drillyard must be to pass or fail a rate or percentile. With `none`, the measured value decides."""
    recover_within: PositiveDuration = 60.0
    """How long after a stage the system has to return to its steady state."""
    exploring: SkipJsonSchema[Exploring | None] = added(None)

    @model_validator(mode="after")
    def _load_agrees(self) -> Self:
        if not isinstance(load := self.load, Load) or self.exploring:
            return self
        given = load.model_dump(exclude_defaults=True)
        if load.jobs is None:
            for field in sorted(given.keys() & {"concurrency", "every", "linger", "baseline_jobs", "mix"}):
                raise Misplaced(("load", field), "is used only with `jobs`, the number of jobs in each phase")
            return self
        for field in sorted(given.keys() & {"rate", "replay"}):
            raise Misplaced(("load", field), "cannot be used with `jobs`; `every` sets the time between counted jobs")
        if self.warmup:
            raise Misplaced(("warmup",), "needs a `load.rate`: a load with `jobs` sends none outside the phases")
        return self

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if not self.stages and not self.exploring:
            raise Misplaced(("stages",), "needs at least one stage")
        for index, stage in enumerate(self.stages):
            if any(earlier.name == stage.name for earlier in self.stages[:index]):
                raise Misplaced(("stages", index, "name"), f"two stages are named {stage.name!r}")
        if self.confidence != "none" and not 0.5 <= self.confidence < 1:
            raise Misplaced(("confidence",), "must be at least 50% and under 100%, or the word `none`")
        if isinstance(self.load, Load) and not (self.load.replay or self.load.jobs):
            jobs = self.load.rate * (self.warmup + self.baseline + sum(stage.duration for stage in self.stages))
            if min(jobs, self.load.max_jobs or jobs) > MAX_JOBS:
                raise Misplaced(("load",), f"would send {jobs:,.0f} jobs, and the limit is {MAX_JOBS:,}")
        return self

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not self.steady_state:
            raise Misplaced(
                ("steady_state",),
                "needs at least one check, which tells Drillyard whether the system is healthy and has recovered",
            )
        for at, check in self.checks():
            metric, live = check.metric, at[0] in ("steady_state", "stop_when")
            if live and not metric.kind.live:
                raise Misplaced(at, f"{metric} cannot be measured while a stage runs, so it belongs in `expect`")
            if check.against_control:
                stages = self.stages[int(at[1]) :][:1] if at[0] == "stages" else self.stages
                if live or not metric.kind.sampled or metric.scope not in ("jobs", "tenant"):
                    raise Misplaced(at, "`control` works only in `expect`, with a rate or a percentile of jobs")
                if lacking := [stage.name for stage in stages if not stage.treated_share]:
                    advice = "give each of its faults the same `jobs`, such as `jobs: 50%`"
                    raise Misplaced(at, f"stage {lacking[0]} has no control group: {advice}")
            if metric.kind.after_stage and check.baseline_factor is not None:
                raise Misplaced(
                    at, f"the baseline has no {metric}, so compare it with a fixed value and not with `baseline`"
                )
            if self.load == "none" and metric.kind.needs_load:
                advice = "give `steady_state` a check" if at[0] == "steady_state" else "use a check"
                raise Misplaced(
                    at,
                    f"with `load: none` no jobs are sent, so there is no {metric}: "
                    f"{advice} such as probe.NAME.max < 10",
                )
        return self

    def checks(self) -> Iterator[tuple[Location, Condition]]:
        """Every check, with its place in the file."""
        for field in ("steady_state", "stop_when", "expect"):
            yield from (((field, index), check) for index, check in enumerate(getattr(self, field)))
        for number, stage in enumerate(self.stages):
            yield from ((("stages", number, "expect", index), check) for index, check in enumerate(stage.expect))

    @property
    def counted(self) -> Load | None:
        """The load, if it is a number of jobs and not a rate."""
        return self.load if isinstance(self.load, Load) and self.load.jobs else None

    @property
    def tries_cases(self) -> bool:
        return self.exploring is not None and self.exploring.role == "cases"

    @property
    def spoils_replies(self) -> bool:
        """Whether a job may get a reply from its model that is cut short or empty."""
        return any(isinstance(it, ModelFault) and it.spoils_the_text for stage in self.stages for it in stage.faults)

    def is_judged_by_calls(self, target: Target) -> bool:
        """Whether what the upstreams answered stands in for a ledger."""
        no_ledger = not target.ledgers and bool(self.counted or target.intercept)
        return self.load != "none" and (no_ledger or bool(target.call_effects))

    def longest(self, stage: Stage) -> float:
        """How long the stage's faults may be on."""
        if not (load := self.counted):
            return stage.duration
        return load.longest(load.jobs or 0) + max(fault.needs_seconds for fault in stage.faults)

    @property
    def has_default_steady_state(self) -> bool:
        return self.steady_state == [_DEFAULT_STEADY_STATE]

    @property
    def recovery_span(self) -> float:
        """How long the steady state must hold for the system to count as recovered."""
        return self.window * (2 if self.has_default_steady_state else 1)

    @property
    def target_name(self) -> str:
        return self.target_reference.partition("@")[0]

    @property
    def target_reference(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.reference

    def by_reference(self) -> "Drill":
        """The form that travels through Temporal: it names its target and holds nothing of it."""
        return self.model_copy(update={"target": self.target_reference})

    @property
    def digest(self) -> str:
        return digest_of(self.by_reference().model_dump(mode="json", exclude_defaults=True))


class Suite(Model):
    """Several drills that run one after another. It passes if all of them do."""

    name: Title
    drills: Annotated[list[Drill], Field(min_length=1, max_length=100)]
