"""What the parts of the judge have to say, gathered on the way to a verdict."""

from dataclasses import dataclass, field

from drillyard.records.result import CheckOutcome, Finding, Measure

MOST_NAMED = 1000
"""Job ids in one list of a result."""

_GRAVITY = ("pass", "inconclusive", "fail")


def worst(*outcomes: CheckOutcome) -> CheckOutcome:
    return max(outcomes, key=_GRAVITY.index)


@dataclass
class Remarks:
    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    measures: dict[Measure, CheckOutcome] = field(default_factory=dict)

    def measure(self, measure: Measure, *, failed: bool = False, proved: bool = False) -> None:
        outcome: CheckOutcome = "fail" if failed else "pass" if proved else "inconclusive"
        self.measures[measure] = worst(outcome, self.measures.get(measure, "pass"))
