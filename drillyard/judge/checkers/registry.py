"""The table of checkers, and how their statements are put together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from drillyard.judge.checkers import (
    baseline,
    calls,
    completion,
    effects,
    expectations,
    exposure,
    figures,
    interception,
    interruptions,
    invariants,
    load,
    model_replies,
    probes,
    recovery,
    settling,
    spending,
    stages,
    steps,
    stop_conditions,
    stuck,
    unmatched_rows,
    wrong_answers,
)
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.cap_refusals import excuse_the_cap
from drillyard.judge.checkers.statements import Doubt, Measured, Statement, Untested, worst
from drillyard.records.result import CheckOutcome, Measure

T = TypeVar("T", bound=Statement)


@dataclass(frozen=True)
class Checker:
    check: Callable[[Analysis], Iterable[Statement]]
    measures: tuple[Measure, ...] = ()
    """The measures that it decides. If it crashes, none of them can pass."""
    in_first_rules: bool = True


# No checker depends on another. The order only sets the order of a result's lists: the first doubt becomes the run's
# `reason`.
CHECKERS: dict[str, Checker] = {
    "interception": Checker(interception.check),
    "spending": Checker(spending.check),
    "completion": Checker(completion.check),
    "baseline": Checker(baseline.check, in_first_rules=False),
    "probes": Checker(probes.check),
    "figures": Checker(figures.check),
    "stages": Checker(stages.check),
    "recovery": Checker(recovery.check, ("recovery",)),
    "exposure": Checker(exposure.check),
    "stop_conditions": Checker(stop_conditions.check, in_first_rules=False),
    "expectations": Checker(expectations.check),
    "settling": Checker(settling.check),
    "effects": Checker(effects.check, ("duplicates", "omissions", "state")),
    "calls": Checker(calls.check, ("duplicates", "omissions")),
    "unmatched_rows": Checker(unmatched_rows.check, ("duplicates",), in_first_rules=False),
    "stuck": Checker(stuck.check, ("omissions",), in_first_rules=False),
    "wrong_answers": Checker(wrong_answers.check),
    "model_replies": Checker(model_replies.check),
    "steps": Checker(steps.check, ("evidence",)),
    "invariants": Checker(invariants.check, ("state",)),
    "load": Checker(load.check),
    "interruptions": Checker(interruptions.check),
}


@dataclass(frozen=True)
class Statements:
    """What all the checkers said."""

    said: tuple[Statement, ...]

    def of(self, kind: type[T]) -> list[T]:
        return [statement for statement in self.said if isinstance(statement, kind)]

    @property
    def doubts(self) -> list[Doubt]:
        """Those about stages are in the order of the stages, whichever checker raised them."""
        doubts = self.of(Doubt)
        by_stage = iter(sorted((it for it in doubts if it.stage is not None), key=lambda it: it.stage or 0))
        return [doubt if doubt.stage is None else next(by_stage) for doubt in doubts]

    @property
    def measures(self) -> dict[Measure, CheckOutcome]:
        outcomes: dict[Measure, CheckOutcome] = {}
        for measured in self.of(Measured):
            outcomes[measured.measure] = worst(measured.outcome, outcomes.get(measured.measure, "pass"))
        if self.of(Untested):
            return {measure: worst(outcome, "inconclusive") for measure, outcome in outcomes.items()}
        return outcomes


def run_checkers(run: Analysis) -> Statements:
    chosen = {name: it for name, it in CHECKERS.items() if it.in_first_rules or not run.history.first_rules}
    said = (it for name, checker in chosen.items() for it in _guarded(name, checker, run))
    return Statements(tuple(excuse_the_cap(run, said)))


def _guarded(name: str, checker: Checker, run: Analysis) -> Iterator[Statement]:
    """A crash must neither pass the run nor hide the harm that this checker and the others have proved."""
    try:
        yield from checker.check(run)
    except Exception as error:
        yield Doubt(
            f"Drillyard's `{name}` checker crashed, so part of this run was not judged "
            f"({type(error).__name__}: {error!s:.200}); this is a bug in Drillyard, not in your system",
            root_cause=True,
        )
        yield from map(Measured.of, checker.measures)
