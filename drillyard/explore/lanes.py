"""Which of the waiting cases share the next drill, and on how many jobs each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

from drillyard.explore.board import Standing
from drillyard.explore.cases import Case

_MOST_IN_A_ROUND = 150
_MOST_IN_TURN = 12
"""Each may last until its deadline, and a round that the budget cuts off decides nothing."""
_CROWDED_TRIES = 2
_JOBS_AFTER_A_MISS = 3


def misses_allowed(case: Case, *, slow: bool) -> int:
    """Not every job makes the same calls, as when replicas use different databases. Quick jobs are cheap."""
    if case.optional:
        return 1
    return 1 + _JOBS_AFTER_A_MISS * (1 if slow or case.after else 3)


def next_round(waiting: Sequence[Standing], fits: Callable[[list[Case]], bool], *, slow: bool) -> list[Case]:
    lanes: defaultdict[str, list[Case]] = defaultdict(list)
    untried = set()
    for each in waiting:
        case = replace(each.case, lane="in turn") if each.crowded_out >= _CROWDED_TRIES else each.case
        lanes[case.lane] += [case] * _jobs_for(each, slow)
        untried |= set() if each.misses or each.crowded_out else {case.lane}

    def order(cases: list[Case]) -> tuple[bool, ...]:
        """Second tries wait, so that they can share a drill with the cases that are still to be learned."""
        return all(case.optional for case in cases), cases[0].lane == "in turn", cases[0].lane not in untried

    for cases in sorted(lanes.values(), key=order):
        most = _MOST_IN_TURN if cases[0].lane == "in turn" else _MOST_IN_A_ROUND
        chosen: list[Case] = []
        for case in sorted(cases, key=lambda case: case.optional):
            if len(chosen) < most and fits([*chosen, case]):
                chosen.append(case)
        if chosen:
            return _interleaved(chosen)
    return []


def _jobs_for(standing: Standing, slow: bool) -> int:
    """A drill costs as much as dozens of quick jobs, so a case that keeps missing gets all its last tries at once."""
    if slow or not standing.misses:
        return 1
    left = max(misses_allowed(standing.case, slow=slow) - standing.misses, 1)
    return left if standing.misses > _JOBS_AFTER_A_MISS else min(left, _JOBS_AFTER_A_MISS)


def _interleaved(cases: list[Case]) -> list[Case]:
    """Those that wait longest start first, and kills of one process are kept apart."""
    by_process: defaultdict[str | None, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: -case.waits):
        by_process[case.kills if case.lane == "crashes" else None].append(case)
    return [case for turn in zip_longest(*by_process.values()) for case in turn if case]
