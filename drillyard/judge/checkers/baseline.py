"""Whether the baseline is steady enough to compare anything with."""

from collections.abc import Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Doubt, Statement
from drillyard.judge.history.drift import drift
from drillyard.judge.wording import seconds


def check(run: Analysis) -> Iterator[Statement]:
    if run.any_injected and run.baseline and (moved := drift(run.baseline.jobs)):
        first, last = moved
        advice = "add a `warmup` to the drill" if first > last else "the system may be overloaded; lower `load.rate`"
        yield Doubt(
            f"the baseline never became steady: its median latency went from {seconds(first)} to {seconds(last)} "
            f"with no fault, so the stages cannot be compared with it; {advice}"
        )
