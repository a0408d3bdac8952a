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

    @property
    def conclusive(self) -> bool:
        """If anything had gone wrong in the stages that ran, it would have been seen."""
        result = self.result
        ran = {stage.name for stage in result.stages if stage.attempts}
        outcomes = [*result.measures.values(), *(check.outcome for check in result.checks if check.stage in ran)]
        return bool(ran) and not self.cut_off and "inconclusive" not in outcomes

    def doubt_about(self, stage: str) -> str:
        """Why this stage proves nothing, or an empty text. A doubt that names only other stages does not count."""
        others = [f"stage {each.name}" for each in self.result.stages if each.name != stage]
        own = [it for it in self.result.doubts if f"stage {stage}" in it or not any(name in it for name in others)]
        return own[-1] if own else "" if self.conclusive else self.doubt

    @property
    def doubt(self) -> str:
        """Why it is not conclusive. Doubts about the records come last, after those about single stages."""
        return self.result.doubts[-1] if self.result.doubts else self.result.reason


@dataclass(frozen=True)
class Conclusion:
    summary: str
    findings: list[Finding] = field(default_factory=list)
    """Each names the run that confirmed it."""
    doubts: list[str] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
