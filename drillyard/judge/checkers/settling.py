"""Whether the system had finished its work when its records were read for the last time."""

from collections.abc import Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Statement,
)


def check(run: Analysis) -> Iterator[Statement]:
    history, target = run.history, run.history.target
    if run.records_expected and (target.invariants or (history.load and (target.ledgers or target.steps))):
        problems = history.settled.problems if history.settled else ["the run ended before the final reading"]
        yield from (
            Doubt(
                f"the system's records may be incomplete, so Drillyard cannot tell whether anything was lost: {problem}"
            )
            for problem in problems
        )
