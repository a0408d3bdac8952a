"""What reports call each verdict, measure, job outcome and stage ending. Findings are in `content.findings`."""

from dataclasses import dataclass
from typing import Literal

from drillyard.records.evidence import Ending
from drillyard.records.result import Measure


@dataclass(frozen=True)
class VerdictLabel:
    sign: str
    headline: str
    """Follows the drill's name."""
    junit_element: Literal["failure", "error"] | None
    """What cannot be decided is an error and never a skip, because CI servers show a skip as green."""


VERDICTS = {
    "pass": VerdictLabel("✓", "passed", None),
    "fail": VerdictLabel("✗", "failed", "failure"),
    "inconclusive": VerdictLabel("?", "was inconclusive", "error"),
    "refused": VerdictLabel("⊘", "was refused", "error"),
    "running": VerdictLabel("…", "is still running", "error"),
}
"""The outcomes of checks and measures use the first three."""


@dataclass(frozen=True)
class MeasureLabel:
    heading: str
    passes_when: str
    affects_verdict: bool = True


MEASURES: dict[Measure, MeasureLabel] = {
    "duplicates": MeasureLabel("no duplicates", "no job caused an effect, such as a payment, more than once"),
    "omissions": MeasureLabel("none lost", "no job was accepted and then had none of its required effects"),
    "state": MeasureLabel("consistent", "no invariant was broken, and no job had incomplete or unexpected effects"),
    "recovery": MeasureLabel("recovered", "the system returned to its steady state in time after each stage"),
    "evidence": MeasureLabel(
        "traceable",
        "every job that did something appears in the system's own log of steps",
        affects_verdict=False,
    ),
}


@dataclass(frozen=True)
class JobOutcomeLabel:
    in_story: str
    in_state_map: str
    """Follows a number of jobs."""
    style: Literal["ok", "failed", "other"] = "other"


JOB_OUTCOMES = {
    "ok": JobOutcomeLabel("job succeeded", "ok", "ok"),
    "failed": JobOutcomeLabel("job failed", "failed", "failed"),
    "unknown": JobOutcomeLabel("job ended, and its caller cannot tell whether it took effect", "outcome unknown"),
    "timeout": JobOutcomeLabel("job timed out: it had not finished by its deadline", "timed out"),
    "unsent": JobOutcomeLabel("job was never sent", "never sent"),
    "pending": JobOutcomeLabel("job is still running", "still running"),
    "orphan": JobOutcomeLabel("outcome not recorded: Drillyard stopped watching this job", "not recorded"),
}


@dataclass(frozen=True)
class EndingLabel:
    on_timeline: str
    clause: str


STAGE_ENDINGS: dict[Ending, EndingLabel] = {
    "completed": EndingLabel("completed", "the stage ran for its full duration"),
    "stop_condition": EndingLabel("stop condition met", "a stop condition was met"),
    "invariant": EndingLabel("invariant broken", "an invariant was broken"),
    "stopped": EndingLabel("stopped", "the run was stopped"),
    "interrupted": EndingLabel("interrupted", "Drillyard was interrupted"),
    "refused": EndingLabel("refused", "the injector refused to apply the faults"),
    "spent": EndingLabel("cap reached", "the calls to models reached their cap"),
}
