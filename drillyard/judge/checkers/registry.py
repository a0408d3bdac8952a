"""The table of checkers, and how their statements are put together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from drillyard.judge.checkers import (
    completion,
    effects,
    expectations,
    exposure,
    figures,
    interruptions,
    invariants,
    load,
    probes,
    recovery,
    settling,
    stages,
    steps,
)
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Doubt, Measured, Statement, worst
from drillyard.records.result import CheckOutcome, Measure

T = TypeVar("T", bound=Statement)


@dataclass(frozen=True)
class Checker:
    check: Callable[[Analysis], Iterable[Statement]]
    measures: tuple[Measure, ...] = ()
    """The measures that it decides. If it crashes, none of them can pass."""


# No checker depends on another. The order only sets the order of a result's lists: the first doubt becomes the run's
# `reason`, and `explore` quotes the last, which should be about the system's records if any is.
CHECKERS: dict[str, Checker] = {
    "completion": Checker(completion.check),
    "probes": Checker(probes.check),
    "figures": Checker(figures.check),
    "stages": Checker(stages.check),
    "recovery": Checker(recovery.check, ("recovery",)),
    "exposure": Checker(exposure.check),
    "expectations": Checker(expectations.check),
    "settling": Checker(settling.check),
    "effects": Checker(effects.check, ("duplicates", "omissions", "state")),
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
        return outcomes


def run_checkers(run: Analysis) -> Statements:
    return Statements(tuple(it for name, checker in CHECKERS.items() for it in _guarded(name, checker, run)))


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
