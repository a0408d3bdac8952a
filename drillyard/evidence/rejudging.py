"""Compares the result stored in a bundle with the result of judging its evidence again."""

import math
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import assert_never

from pydantic import JsonValue

from drillyard.errors import Invalid
from drillyard.judge import groups
from drillyard.records.evidence import Opened
from drillyard.records.result import Result

JUDGING_ERRORS = (Invalid, ValueError, LookupError, ArithmeticError, TypeError)
"""What the judge raises for records that are valid one by one but contradict each other."""

_MAX_DIFFERENCES = 10
# Another release may word these differently, and add fields. It must reach the same figures and outcomes.
_WORDING_FIELDS = {"reason", "text", "note", "doubts", "not_checked", "warnings", "interruptions", "setup"}
# The workflow adds these to a group's result, or changes them where the group was cut short.
_SET_BY_WORKFLOW = {"runs", "target", "labels", "started", "seed", "status", "verdict", "reason", "doubts"}


def _differences(stated: JsonValue, judged: JsonValue, path: str, exact: bool) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(judged, dict):
        for key in stated | judged if exact else stated:
            if exact or key not in _WORDING_FIELDS:
                yield from _differences(stated.get(key), judged.get(key), f"{path}.{key}".lstrip("."), exact)
    elif isinstance(stated, list) and isinstance(judged, list):
        if len(stated) != len(judged):
            yield f"result.json lists {len(stated)} under {path}, but judging the evidence again gives {len(judged)}"
            return
        for position, pair in enumerate(zip(stated, judged, strict=True)):
            yield from _differences(*pair, f"{path}[{position}]", exact)
    elif not _agree(stated, judged):
        yield f"result.json says {path} is {stated!r:.200}, but judging the evidence again gives {judged!r:.200}"


def _agree(stated: JsonValue, judged: JsonValue) -> bool:
    if isinstance(stated, float) and isinstance(judged, float):
        # Maths libraries differ in their last digits from one machine to the next.
        return math.isclose(stated, judged, rel_tol=1e-9, abs_tol=1e-12)
    return stated == judged


def _compare(stated: Result, judged: Result, ignored: set[str], release: str, notes: list[str]) -> list[str]:
    exact = release == version("drillyard")
    if not exact:
        notes.append(
            f"this run was judged by another release, Drillyard {release}, so its figures and outcomes were compared "
            "but its wording was not"
        )
    first = stated.model_dump(mode="json", exclude=ignored, exclude_unset=not exact)
    return list(_differences(first, judged.model_dump(mode="json", exclude=ignored), "", exact))[:_MAX_DIFFERENCES]


def check_drill(stated: Result, judged: Result, opened: Opened, notes: list[str]) -> list[str]:
    return _compare(stated, judged, {"evidence_head"}, opened.version, notes)


def check_group(stated: Result, openings: Mapping[str, Opened], notes: list[str]) -> list[str]:
    """A group has no evidence of its own: its result must follow from those of its drills, checked earlier."""
    if stated.kind == "drill":
        return []
    problems = [problem for member in stated.runs for problem in check_group(member, openings, notes)]
    members = [openings[member.run_id] for member in stated.runs if member.kind == "drill"]
    problems += [
        f"run {it.run_id} is listed in {stated.run_id}, but its evidence says otherwise"
        for it in members
        if it.parent != stated.run_id
    ]
    if not members:
        return [*problems, f"run {stated.run_id} has no evidence"]
    match stated.kind:
        case "exploration":
            notes.append("each drill of this exploration was checked, but the exploration's overall summary was not")
            return problems
        case "suite":
            judged = groups.suite(stated.run_id, stated.drill, stated.runs)
        case "repeat":
            judged = groups.repeats(stated.run_id, members[0].drill, stated.runs)
        case _:
            assert_never(stated.kind)
    cut_short = stated.verdict == "inconclusive" and judged.verdict != "fail" and bool(stated.doubts)
    if stated.verdict != judged.verdict and not cut_short:
        problems.append(
            f"result.json says verdict is {stated.verdict!r}, but its drills together give {judged.verdict!r}"
        )
    return problems + _compare(stated, judged, _SET_BY_WORKFLOW, members[0].version, notes)
