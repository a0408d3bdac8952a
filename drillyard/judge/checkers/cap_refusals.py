"""A system is not accused of what Drillyard caused by refusing its calls to a model, once a cap was reached."""

from collections.abc import Iterable, Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Measured, Statement
from drillyard.records.result import CheckResult, Finding

_STAND_IN_ANY_CASE = ("duplicate", "invariant", "runaway")
_ABOUT_ALL_JOBS = ("check", "no_recovery", "stop_condition")


def excuse_the_cap(run: Analysis, statements: Iterable[Statement]) -> Iterator[Statement]:
    """The `spending` checker's doubt keeps such a run from passing."""
    history = run.history
    if not any(traffic.capped for traffic in history.traffic.values()):
        yield from statements
        return
    capped = set(history.ids(history.jobs[run.capped]))
    first = min(
        call.at
        for it in history.traffic.values()
        for call in it.model_calls.values()
        if call.use and call.use.answered_by == "cap"
    )
    over_by_then = {
        history.drill.stages[it.stage].name for it in history.attempts if it.verified and it.verified.at < first
    }
    for said in statements:
        if isinstance(said, Finding) and said.kind not in _STAND_IN_ANY_CASE and said.stage not in over_by_then:
            if said.kind not in _ABOUT_ALL_JOBS and set(said.jobs) - capped:
                yield said
        elif isinstance(said, CheckResult) and said.outcome == "fail" and said.stage not in over_by_then:
            yield said.model_copy(update={"outcome": "inconclusive", "note": "Drillyard refused some calls to a model"})
        elif isinstance(said, Measured) and said.measure != "duplicates":
            yield Measured.of(said.measure)
        else:
            yield said
