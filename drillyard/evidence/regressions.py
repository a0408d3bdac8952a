"""`--no-regression`: a run that passes its own checks still fails if it is worse than the last passing one."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from drillyard.evidence.store import Store
from drillyard.records.requests import NO_REGRESSION
from drillyard.records.result import Finding, Result

if TYPE_CHECKING:
    from drillyard.judge.comparison import Comparison

_RUNS_LOOKED_BACK = 500


def awaits_gate(result: Result) -> bool:
    """Whether the gate may still turn this stored pass into a failure."""
    return result.ok and NO_REGRESSION.items() <= result.labels.items()


def _compare(before: Result, after: Result) -> "Comparison":
    from drillyard.judge.comparison import compare  # Brings SciPy, which most runs' commands never need.

    return compare(before, after)


def _regressions(before: Result, after: Result) -> list[Finding]:
    comparison = _compare(before, after)
    return [] if comparison.not_comparable else comparison.regressions


def _gate_in_turn(passed: Sequence[Result], wanted: set[str]) -> dict[str, Result]:
    """The stored verdict is the evidence's alone, so a run that this gate failed is stored as a pass.

    Such a run never becomes the reference. Otherwise a retry would be compared with the regression itself.
    """
    references: dict[str, Result] = {}
    gated = {}
    for each in passed:
        reference = references.get(each.kind)
        if each.run_id in wanted:
            gated[each.run_id] = _against(reference, each)
        if each.ok and not (reference and awaits_gate(each) and _regressions(reference, each)):
            references[each.kind] = each
    return gated


async def gate(store: Store, result: Result) -> Result:
    return (await gate_all(store, [result]))[0]


async def gate_all(store: Store, results: list[Result]) -> list[Result]:
    """A group's members carry its labels, but only the group is gated."""
    series: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in filter(awaits_gate, results):
        series[result.drill, result.target].append(result)
    gated: dict[str, Result] = {}
    for (drill, target), own in series.items():
        wanted = {result.run_id for result in own}
        listed = await store.listing(drill=drill, target=target, verdict="pass", members=False)
        if places := [place for place, run in enumerate(listed) if run.run_id in wanted]:
            needed = [run.run_id for run in listed[places[0] : places[-1] + 1 + _RUNS_LOOKED_BACK]]
            gated |= await asyncio.to_thread(_gate_in_turn, (await store.results_of(needed))[::-1], wanted)
    return [gated.get(result.run_id, result) for result in results]


def _against(before: Result | None, result: Result) -> Result:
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


def _unchecked(result: Result, why: str) -> Result:
    return result.model_copy(update={"not_checked": [*result.not_checked, f"regressions: {why}"]})
