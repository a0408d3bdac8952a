"""What an explorer is told about each drill that ended, and what it concludes."""

from dataclasses import dataclass, field

from drillyard.records.result import Coverage, Finding, Result


@dataclass(frozen=True)
class Member:
    result: Result

    @property
    def took(self) -> float:
        started, ended = self.result.started, self.result.ended
        return (ended - started).total_seconds() if started and ended else 0.0

    @property
    def cut_off(self) -> bool:
        """Stopped by the budget or by a person."""
        return self.result.status == "stopped" and self.result.verdict != "fail"


@dataclass(frozen=True)
class Conclusion:
    summary: str
    findings: list[Finding] = field(default_factory=list)
    """Each names the run that confirmed it."""
    doubts: list[str] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    costs: list[str] = field(default_factory=list)
