"""The result of a run. Times are seconds, shares are 0 to 1."""

from typing import Literal, get_args

from pydantic import AwareDatetime, ConfigDict, Field

from drillyard.spec.model import Model, added

Verdict = Literal["pass", "fail", "inconclusive", "refused"]
CheckOutcome = Literal["pass", "fail", "inconclusive"]
Interval = tuple[float | None, float | None]
"""A side that the data cannot bound is null."""
Measure = Literal["duplicates", "omissions", "state", "recovery", "evidence"]
Harm = Literal[
    "duplicate",
    "invariant",
    "partial",
    "omission",
    "stuck",
    "wrong_answer",
    "runaway",
    "no_recovery",
    "stop_condition",
    "check",
    "regression",
]
ONLY_WATCHED = "the drill only watched the system, and injected no fault"
"""The reason of a run with no stage, in which nothing went wrong."""


class _Part(Model):
    # A program must be able to read the results of a later release.
    model_config = ConfigDict(extra="ignore")


class Summary(_Part):
    jobs: int = 0
    success_rate: float | None = None
    timeout_rate: float | None = None
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    intervals: dict[str, Interval] = Field(default_factory=dict)
    metrics: dict[str, float] = Field(default_factory=dict)
    """The other metrics, such as those of tenants, probes, steps and links, by the names that checks use."""


class FaultResult(_Part):
    kind: str
    on: str = ""
    hits: int
    delay: float | None = None
    """The delay that `times_jitter` worked out to, in seconds."""
    cut_short: int = 0
    """The hits that the rollback ended before they had their full effect."""


class Touched(_Part):
    """The jobs that a fault hit."""

    jobs: int = 0
    success_rate: float | None = None


class StageResult(Summary):
    name: str
    attempts: int
    faults: list[FaultResult]
    recovery_time: float | None = None
    touched: Touched | None = None


class OtherRow(Summary):
    """Jobs that belong to neither the baseline nor a stage, such as those sent while the system recovered."""

    name: str
    follows: int | None = None
    """The stage after whose row this one is shown, counting from 0. -1 is the baseline, and null is before it."""


class Effects(_Part):
    """The ids of the jobs whose effects were wrong, at most 1,000 of each kind. `counts` has the full totals."""

    duplicates: list[str] = Field(default_factory=list)
    omissions: list[str] = Field(default_factory=list)
    partial: list[str] = Field(default_factory=list)
    unverifiable: list[str] = Field(default_factory=list)
    disposed: list[str] = Field(default_factory=list)
    """Incomplete work that the system itself shows as deferred or compensated."""
    unacknowledged: list[str] = Field(default_factory=list)
    """Jobs that had an effect although their caller saw an error. Running them again would repeat the effect."""
    counts: dict[str, int] = Field(default_factory=dict)
    horizon: float | None = None
    """Seconds from the end of the load to the final reading of the ledgers."""


class CheckResult(_Part):
    stage: str
    check: str
    outcome: CheckOutcome
    value: float | None = None
    threshold: float | None = None
    interval: Interval | None = None
    more_jobs: int | None = None
    sampled_jobs: int | None = None
    effective_jobs: float | None = None
    """How many independent jobs the `sampled_jobs` are worth. Only shares and percentiles have these, and `share`."""
    share: float | None = None
    """The basis of the bounds: the share itself or, for a percentile, the share of jobs under the threshold."""
    note: str = ""


class Finding(_Part):
    """Harm that the evidence proves."""

    kind: Harm
    text: str
    subject: str = ""
    """The effect, invariant or check."""
    stage: str | None = None
    jobs: list[str] = Field(default_factory=list)
    run_id: str | None = None
    """In an exploration, the run that confirmed it."""
    story: list[str] = Field(default_factory=list)
    """In an exploration: the call, the fault, what the system did, and the harm."""
    causes: list[str] = Field(default_factory=list)
    """In an exploration, the kinds of the faults that caused it."""

    @property
    def identity(self) -> tuple[Harm, str, str | None]:
        """The kind, subject and stage by which it is recognised in another run of the same drill.

        Which effects a job lacks varies with timing, and so does the stage in which a job goes wrong. Checks and
        recovery are judged for each stage, so their stage counts. A stop condition's does not: it ends the run,
        so one that now fires in a later stage is no new harm.
        """
        subject = "" if self.kind in ("partial", "omission") else self.subject
        return self.kind, subject, self.stage if self.kind in ("check", "no_recovery") else None


class ModelCalls(_Part):
    """All of a run's calls to models. Tokens and dollars are those of the live calls, and null where unknown."""

    calls: int
    live: int
    """Those that reached a provider. A recording or a fault answered the others."""
    tokens: int | None
    dollars: float | None


class Coverage(_Part):
    """One case of an exploration. A `suspected` one went wrong once, and no rerun confirmed it."""

    case: str
    outcome: Literal["held", "failed", "suspected", "not_covered"]
    note: str = ""
    run_id: str | None = None


def by_harm(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Harm).index(finding.kind))


class Result(_Part):
    run_id: str
    drill: str
    target: str = ""
    kind: Literal["drill", "suite", "repeat", "exploration"] = "drill"
    status: Literal["running", "finished", "stopped"]
    verdict: Verdict | None = None
    cleanup: Literal["confirmed", "unconfirmed"] = "unconfirmed"
    reason: str = ""
    jobs: int | None = None
    """All that were sent. Each is in exactly one of `baseline`, `stages` and `other_rows`."""
    baseline: Summary | None = None
    stages: list[StageResult] = Field(default_factory=list)
    other_rows: list[OtherRow] = Field(default_factory=list)
    effects: Effects = Field(default_factory=Effects)
    checks: list[CheckResult] = Field(default_factory=list)
    findings: list[Finding] = Field(default_factory=list)
    """The most harmful first."""
    doubts: list[str] = Field(default_factory=list)
    """Each of these keeps the run from passing."""
    measures: dict[Measure, CheckOutcome] = Field(default_factory=dict)
    """A measure that is not listed was not tested."""
    not_checked: list[str] = Field(default_factory=list)
    coverage: list[Coverage] = Field(default_factory=list)
    model_calls: ModelCalls | None = added(None)
    costs: list[str] = added([])
    """What the faults did to a job's use of models, in words."""
    warnings: list[str] = Field(default_factory=list)
    interruptions: list[str] = Field(default_factory=list)
    leftovers: list[str] = Field(default_factory=list)
    setup: dict[str, str] = Field(default_factory=dict)
    """The load and each stage's faults, in words. Runs that differ here are not comparable."""
    seed: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    started: AwareDatetime | None = None
    ended: AwareDatetime | None = None
    evidence_head: str | None = None
    runs: list["Result"] = Field(default_factory=list)
    """The members of a suite, repeat or exploration."""

    @property
    def exit_code(self) -> int:
        if self.status != "running" and self.cleanup == "unconfirmed":
            return 4
        return {"pass": 0, "fail": 1, "refused": 2}.get(self.verdict or "", 3)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __repr__(self) -> str:
        cleanup = "cleanup unconfirmed; " if self.exit_code == 4 else ""
        return f"<{cleanup}{self.verdict or self.status}: {self.reason}; drill {self.drill}, run {self.run_id}>"

    __str__ = __repr__


def abandoned(listed: Result, reason: str, *, untouched: bool = False) -> Result:
    """The result of a run that was never closed, so that nothing confirms its cleanup."""
    ending = {
        "status": "stopped",
        "verdict": "inconclusive",
        "cleanup": "confirmed" if untouched else "unconfirmed",
        "reason": reason,
        "leftovers": [] if untouched else ["any fault of this run: `drillyard sweep` clears what is left"],
    }
    return listed.model_copy(update=ending)
