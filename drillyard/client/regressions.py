"""`run --no-regression`: a run that passes its own checks still fails if it is worse than the last passing one."""

from typing import TYPE_CHECKING

from drillyard.evidence.store import Store
from drillyard.records.result import Finding, Result

if TYPE_CHECKING:
    from drillyard.judge.comparison import Comparison

LABEL = {"gate": "no-regression"}


def _is_gated(result: Result) -> bool:
    return LABEL.items() <= result.labels.items()


def _compare(before: Result, after: Result) -> "Comparison":
    from drillyard.judge.comparison import compare  # Brings SciPy, which most runs' commands never need.

    return compare(before, after)


def _regressions(before: Result, after: Result) -> list[Finding]:
    comparison = _compare(before, after)
    return [] if comparison.not_comparable else comparison.regressions


async def _last_passing(store: Store, result: Result) -> Result | None:
    """The stored verdict is the evidence's alone, so a run that this gate failed is stored as a pass.

    Such runs are skipped. Otherwise a retry would be compared with the regression itself, and get through.
    """
    earlier = await store.results(
        drill=result.drill, target=result.target, verdict="pass", until=result.started, members=False, limit=500
    )
    reference = None
    for each in reversed(earlier):
        candidate = each.ok and each.kind == result.kind and each.run_id != result.run_id
        if candidate and not (reference and _is_gated(each) and _regressions(reference, each)):
            reference = each
    return reference


async def gate(store: Store, result: Result) -> Result:
    if not (_is_gated(result) and result.ok):
        return result
    before = await _last_passing(store, result)
    if before is None:
        return _unchecked(
            result, "no earlier run of this drill passed on this target, so there is nothing to compare with"
        )
    comparison = _compare(before, result)
    if differences := "; ".join(comparison.not_comparable):
        return _unchecked(result, f"the last passing run, {before.run_id}, is not comparable: {differences}")
    if not comparison.regressions:
        return result.model_copy(update={"reason": f"{result.reason}; no regression compared with run {before.run_id}"})
    reason = f"worse than the last passing run, {before.run_id}: {comparison.regressions[0].text}"
    return result.model_copy(update={"verdict": "fail", "reason": reason, "findings": comparison.regressions})


async def gate_all(store: Store, results: list[Result]) -> list[Result]:
    """A group's members carry its labels, but only the group is gated."""
    if not any(map(_is_gated, results)):
        return results
    alone = {it.run_id for it in await store.results(labels=LABEL, verdict="pass", members=False)}
    return [await gate(store, it) if it.run_id in alone else it for it in results]


def _unchecked(result: Result, why: str) -> Result:
    return result.model_copy(update={"not_checked": [*result.not_checked, f"regressions: {why}"]})
