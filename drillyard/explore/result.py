"""The result of an exploration, from its drills' results and what the explorer concluded."""

from drillyard.explore.members import Conclusion
from drillyard.judge import groups, wording
from drillyard.judge.plan import is_gap_in_target
from drillyard.records.requests import Closing
from drillyard.records.result import CheckOutcome, Measure, ModelCalls, Result, by_harm
from drillyard.spec.drill import Drill


def exploration_result(closing: Closing, members: list[Result], conclusion: Conclusion) -> Result:
    titles = [f"run {member.run_id}" for member in members]
    combined = groups.gather(
        closing.run_id, closing.request.name, "exploration", members, titles, doubts=[], noun="drill"
    )
    findings, doubts = by_harm(conclusion.findings), list(conclusion.doubts)
    if closing.why != "completed":
        doubts.insert(0, closing.detail or "the exploration was stopped before it finished")
    if combined.cleanup == "unconfirmed":
        doubts.insert(0, wording.leftovers(combined.leftovers))
    if combined.verdict == "refused" or (closing.why == "refused" and not members):
        verdict, reason = "refused", combined.reason if members else closing.detail
    elif findings:
        verdict, reason = "fail", f"{conclusion.summary}; {findings[0].text}"
    else:
        verdict, reason = ("inconclusive", doubts[0]) if doubts else ("pass", conclusion.summary)
    confirming = [member for member in members if member.run_id in {finding.run_id for finding in findings}]
    return combined.model_copy(
        update={
            "status": "stopped" if closing.why in ("stopped", "broken") else "finished",
            "verdict": verdict,
            "reason": reason,
            "findings": findings,
            "effects": groups.effects_of(confirming),
            "doubts": doubts,
            "coverage": conclusion.coverage,
            "costs": conclusion.costs,
            "model_calls": _with_first_run(combined.model_calls, closing.request.drills[0]),
            "not_checked": [*conclusion.not_checked, *(it for it in combined.not_checked if is_gap_in_target(it))],
            # A round's own measures may stem from overload, and its warnings would repeat.
            "measures": _measures(members, confirming, conclusion),
            "warnings": list(dict.fromkeys([*conclusion.warnings, *(it for run in confirming for it in run.warnings)])),
            "jobs": sum(member.jobs or 0 for member in members),
        }
    )


def _with_first_run(own: ModelCalls | None, pattern: Drill) -> ModelCalls | None:
    """The run from which a program's target was learned is not one of the exploration's drills."""
    first = pattern.exploring and pattern.exploring.spent
    if not (own and first):
        return own
    return ModelCalls(
        calls=own.calls + first.calls,
        live=own.live + first.calls,
        tokens=None if own.tokens is None or first.uncounted else own.tokens + first.tokens,
        dollars=None if own.dollars is None or first.uncounted or first.unpriced else own.dollars + first.dollars,
    )


def _measures(members: list[Result], confirming: list[Result], conclusion: Conclusion) -> dict[Measure, CheckOutcome]:
    failed = {name for member in confirming for name, outcome in member.measures.items() if outcome == "fail"}
    otherwise: CheckOutcome = "inconclusive" if conclusion.doubts or not conclusion.coverage else "pass"
    return {name: "fail" if name in failed else otherwise for member in members for name in member.measures}
