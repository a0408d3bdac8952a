"""The demo's two results next to each other, and what they come to in plain sentences."""

from collections.abc import Callable, Iterator, Sequence

from drillyard.client.demo import PROFILES, Orders
from drillyard.records.result import Finding, Harm, Result
from drillyard.report import text, words
from drillyard.report.tables import Cell, Table


def _lost(result: Result, finding: Finding, orders: Orders) -> str:
    # The subject lists the missing effects, as in "purchase, payment and booking".
    missing = finding.subject.replace(" and ", " or ")
    return f"lost {result.effects.counts['omissions']} of {orders.accepted} accepted orders: no {missing} was made"


def _duplicated(result: Result, finding: Finding, orders: Orders) -> str:
    return f"made a duplicate {finding.subject} for {len(finding.jobs)} of {orders.sent} orders"


def _partial(result: Result, finding: Finding, orders: Orders) -> str:
    count = result.effects.counts["partial"]
    return f"left {count} of {orders.sent} orders with records that do not match how the order ended"


# These findings are about single orders. The others are quoted in the judge's own words.
_ORDER_FINDINGS: dict[Harm, Callable[[Result, Finding, Orders], str]] = {
    "omission": _lost,
    "duplicate": _duplicated,
    "partial": _partial,
}
_VERDICTS = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "neither passed nor failed",
    "refused": "was not allowed to run",
    "running": "is still running",
}


def conclusion(result: Result, orders: Orders) -> str:
    """What happened to one profile, in a sentence for each kind of harm."""
    harms = [_ORDER_FINDINGS[it.kind](result, it, orders) for it in result.findings if it.kind in _ORDER_FINDINGS]
    if harms:
        return f"{result.target} {'. It also '.join(dict.fromkeys(harms))}."
    verdict = words.verdict(result)
    reason = f": {result.reason}" if result.reason and verdict != "pass" else ""
    return words.sentence(f"{result.target} {_VERDICTS[verdict]}{reason}")


def _figures(result: Result) -> dict[str, str]:
    figures = {}
    for phase, summary in (("baseline", result.baseline), ("under faults", next(iter(result.stages), None))):
        figures[f"{phase}: orders done in time"] = (
            f"{words.share(summary.success_rate)} of {summary.jobs}" if summary and summary.jobs else words.NOTHING
        )
        figures[f"{phase}: p50 latency"] = words.seconds(summary.p50 if summary else None)
        figures[f"{phase}: p95 latency"] = words.seconds(summary.p95 if summary else None)
    figures["time to recover"] = words.seconds(result.stages[0].recovery_time if result.stages else None)
    for label, kind in (("duplicated", "duplicates"), ("lost", "omissions"), ("half done", "partial")):
        figures[f"orders {label}"] = str(result.effects.counts.get(kind, words.NOTHING))
    return figures | {"cleanup": result.cleanup, "verdict": words.with_sign(words.verdict(result))}


def lines(results: Sequence[Result]) -> Iterator[str]:
    columns = [_figures(result) for result in results]
    rows = [[Cell(label), *(Cell(column[label]) for column in columns)] for label in columns[0]]
    yield ""
    yield from text.columns(Table(["", *(result.target for result in results)], rows))
    for result in results:
        yield ""
        yield f"{result.target} {PROFILES[result.target]}."
        yield f"  {words.verdict(result).upper()}: {result.reason}"
        yield from (f"  - {finding.text}" for finding in result.findings[:4] if finding.text not in result.reason)
        if result.cleanup == "unconfirmed":
            yield f"  {words.cleanup(result)}"
        yield f"  Details: drillyard show {result.run_id}"
