"""What a checker can say about a run."""

from dataclasses import dataclass

from drillyard.records.result import (
    CheckOutcome,
    CheckResult,
    Effects,
    Finding,
    Measure,
    OtherRow,
    StageResult,
    Summary,
)

MOST_NAMED = 1000
"""The most job ids in one list of a result."""

_SEVERITY = ("pass", "inconclusive", "fail")


def worst(*outcomes: CheckOutcome) -> CheckOutcome:
    return max(outcomes, key=_SEVERITY.index)


@dataclass(frozen=True)
class Doubt:
    """A reason why the run cannot pass."""

    text: str
    stage: int | None = None
    root_cause: bool = False
    """If no fault was injected, only these doubts are reported. The rest would only be their consequences."""
    jobs: tuple[str, ...] = ()
    """If it concerns only some jobs, their ids."""


@dataclass(frozen=True)
class Warn:
    """Something that a reader should know, and that does not change the verdict."""

    text: str


@dataclass(frozen=True)
class Caveat:
    """Something that Drillyard could not see. The verdict line of a pass says it; otherwise it is a warning."""

    text: str


@dataclass(frozen=True)
class Untested:
    """A fault was not tested, so no measure can pass."""


@dataclass(frozen=True)
class Interruption:
    """A time when Drillyard itself was not working. It does not change the verdict."""

    text: str


@dataclass(frozen=True)
class Measured:
    """The outcome of one measure. If it is stated more than once, the result keeps the worst."""

    measure: Measure
    outcome: CheckOutcome

    @staticmethod
    def of(measure: Measure, *, failed: bool = False, proved: bool = False) -> "Measured":
        return Measured(measure, "fail" if failed else "pass" if proved else "inconclusive")


@dataclass(frozen=True)
class BaselineFigures:
    summary: Summary


@dataclass(frozen=True)
class JobsSent:
    count: int


@dataclass(frozen=True)
class Cost:
    """What a stage did to a job's use of models."""

    text: str


Statement = (
    Finding
    | Doubt
    | Warn
    | Interruption
    | Measured
    | BaselineFigures
    | StageResult
    | CheckResult
    | Effects
    | Caveat
    | Untested
    | OtherRow
    | JobsSent
    | Cost
)
