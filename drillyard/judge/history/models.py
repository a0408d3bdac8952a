"""A run's calls to models and to tools, and what they used."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from drillyard.judge.history.run import History
from drillyard.records.evidence import Call, ModelUse
from drillyard.records.result import ModelCalls
from drillyard.spec.caps import cap_reached, has_caps
from drillyard.spec.spending import Spent


def model_calls(history: History) -> list[Call]:
    calls = (call for traffic in history.traffic.values() for call in traffic.model_calls.values())
    return sorted(calls, key=lambda call: call.at)


def model_calls_by_job(history: History) -> dict[str | None, list[Call]]:
    found: defaultdict[str | None, list[Call]] = defaultdict(list)
    for call in model_calls(history):
        found[call.job].append(call)
    return dict(found)


def uses(calls: Iterable[Call]) -> list[ModelUse]:
    return [call.use for call in calls if call.use]


@dataclass(frozen=True)
class Used:
    """By some calls. Where one of them gave no usage or has no price, the sum is unknown."""

    calls: int
    tokens: int | None
    dollars: float | None

    @staticmethod
    def by(used: list[ModelUse]) -> "Used":
        tokens, dollars = [it.tokens for it in used], [it.dollars for it in used]
        return Used(
            len(used),
            None if None in tokens else sum(filter(None, tokens)),
            None if None in dollars else sum(filter(None, dollars), 0.0),
        )


def spent(history: History) -> Spent:
    return sum((traffic.spent for traffic in history.traffic.values()), Spent())


def totals(history: History) -> ModelCalls | None:
    used = uses(model_calls(history))
    live = Used.by([it for it in used if it.answered_by == "provider"])
    return ModelCalls(calls=len(used), live=live.calls, tokens=live.tokens, dollars=live.dollars) if used else None


def was_capped(calls: Iterable[Call]) -> bool:
    return any(use.answered_by == "cap" for use in uses(calls))


def overspent(history: History) -> str:
    """Why the run must stop, or an empty text. An exploration goes on for as long as its recording answers."""
    if not (has_caps(history.drill) and any(traffic.model_calls for traffic in history.traffic.values())):
        return ""
    refused = any(traffic.capped for traffic in history.traffic.values())
    if history.drill.exploring and not refused:
        return ""
    return cap_reached(history.drill, spent(history)) or "the calls to models reached the run's cap" * refused
