"""Searches one setting of a drill's fault for the level at which the drill stops passing."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from drillyard.errors import Invalid
from drillyard.explore.cases import slug
from drillyard.explore.members import Conclusion, Member
from drillyard.judge.history.run import History
from drillyard.judge.wording import seconds
from drillyard.records.exploration import Search, Setting
from drillyard.records.result import Coverage, Result
from drillyard.spec import units
from drillyard.spec.drill import Drill, Load
from drillyard.spec.messages import explain
from drillyard.spec.model import dotted

_CLOSE_ENOUGH = 1.25


@dataclass(frozen=True)
class Scale:
    parse: Callable[[str], float]
    format: Callable[[float], str | int]
    """As a drill file has it."""
    less_is_harsher: bool = False


SCALES: dict[Setting, Scale] = {
    "delay": Scale(units.parse_duration, units.format_duration),
    "duration": Scale(units.parse_duration, units.format_duration),
    "share": Scale(units.parse_share, units.format_share),
    "rate": Scale(units.parse_byte_rate, lambda rate: f"{rate:.0f}B/s", less_is_harsher=True),
    "above": Scale(units.parse_rate, units.format_rate, less_is_harsher=True),
    "count": Scale(int, int),
    "max_hits": Scale(int, int),
}


def _label(setting: Setting, level: float) -> str:
    return seconds(level) if setting in ("delay", "duration") else str(SCALES[setting].format(level))


def at_level(drill: Drill, setting: Setting, level: float) -> Drill:
    if len(drill.stages) != 1:
        raise Invalid(f"--vary needs a drill with exactly one stage, and {drill.name} has {len(drill.stages)}")
    written = SCALES[setting].format(level)
    content = drill.by_reference().model_dump(mode="json")
    content["name"] = f"{slug(drill.name)}-{slug(f'{setting} {written}')}"
    [stage] = content["stages"]
    holders = [stage] if setting == "duration" else [fault for fault in stage["faults"] if setting in fault]
    if not holders:
        raise Invalid(f"cannot vary {setting}: no fault of drill {drill.name} has that setting")
    holders[0][setting] = written
    if setting == "delay":
        holders[0]["times_jitter"] = None
    try:
        return Drill.model_validate(content).model_copy(update={"target": drill.target})
    except ValidationError as error:
        at, message = explain(error, Drill, content)[0]
        raise Invalid(f"drill {drill.name} cannot have {setting} {written}: {dotted(at)}: {message}") from None


class Levels:
    """Bisects on a ratio scale. It assumes that a harsher level is never easier."""

    def __init__(self, pattern: Drill, search: Search) -> None:
        self._pattern, self._search = pattern, search
        self._runs: defaultdict[float, list[Result]] = defaultdict(list)
        self._longest = 0.0
        self._refusal = ""
        self._dollars_left = pattern.load.max_spend if isinstance(pattern.load, Load) else None

    def needs_history(self, member: Member) -> bool:
        return False

    def take(self, member: Member, history: History | None) -> None:
        # The levels follow from the results alone, but for the last rerun, which the budget may bring forward.
        levels = [level for level in (self._new_level(), self._unconfirmed()) if level is not None]
        level = next(it for it in levels if self._drill(it).name == member.result.drill)
        if member.result.verdict == "refused":
            self._refusal = member.result.reason
        elif not member.cut_off:
            self._runs[level].append(member.result)
        self._longest = max(self._longest, member.took)
        if self._dollars_left and (used := member.result.model_calls):
            # Where the cost is unknown, the run may have spent all that it was allowed.
            self._dollars_left = 0 if used.dollars is None else max(round(self._dollars_left - used.dollars, 6), 0)

    def next(self, left: float) -> Drill | None:
        new, unconfirmed = self._new_level(), self._unconfirmed()
        # A new level needs time for its own run and for one rerun.
        level = new if new is not None and (unconfirmed is None or left >= 2 * self._longest) else unconfirmed
        if level is None or self._refusal or left < self._longest or self._dollars_left == 0:
            return None
        drill = self._drill(level)
        if self._dollars_left and isinstance(drill.load, Load):
            return drill.model_copy(update={"load": drill.load.model_copy(update={"max_spend": self._dollars_left})})
        return drill

    def conclude(self) -> Conclusion:
        setting, (holds, fails) = self._search.setting, self._bracket()
        coverage = [
            Coverage(
                case=f"{setting} {_label(setting, level)}",
                outcome=(
                    "held"
                    if self._verdicts(level) == {"pass"}
                    else "failed"
                    if self._verdicts(level) == {"fail"}
                    else "suspected"
                    if "fail" in self._verdicts(level)
                    else "not_covered"
                ),
                note="" if runs[0].verdict == "pass" else runs[0].reason,
                run_id=runs[0].run_id,
            )
            for level in self._levels()
            if (runs := self._runs[level])
        ]
        held = (
            "the drill passed at no level that was tried"
            if holds is None
            else f"the drill passed with {setting} {_label(setting, holds)}"
        )
        doubts = [self._refusal] if self._refusal else []
        doubts += ["the calls to models used up the cap; raise --max-spend"] * (self._dollars_left == 0)
        if fails is None or len(self._runs[fails]) < 2:
            if holds != self._search.harsh:
                failed = (
                    ""
                    if fails is None
                    else (
                        f", and failed with {setting} {_label(setting, fails)}, "
                        "but the time budget ran out before a rerun could confirm that"
                    )
                )
                notes = [case.note for case in coverage if case.note and fails is None]
                doubts.append(f"no breaking point was confirmed: {held}{failed}{f' ({notes[-1]})' if notes else ''}")
            return Conclusion(f"{held}, the harshest level in the range", doubts=doubts, coverage=coverage)
        rerun = self._runs[fails][-1]
        findings = [finding.model_copy(update={"run_id": rerun.run_id}) for finding in rerun.findings]
        unfinished = (
            [
                "the values of --vary between the last one that passed and the first that failed, "
                "because --budget ran out"
            ]
            if self._new_level() is not None
            else []
        )
        return Conclusion(
            f"{held}, and failed with {setting} {_label(setting, fails)}", findings, doubts, coverage, unfinished
        )

    def _drill(self, level: float) -> Drill:
        return at_level(self._pattern, self._search.setting, level)

    def _verdicts(self, level: float) -> set[str | None]:
        return {run.verdict for run in self._runs[level]}

    def _levels(self) -> list[float]:
        """Those that were run, mildest first."""
        return sorted((it for it, runs in self._runs.items() if runs), reverse=self._search.harsh < self._search.mild)

    def _bracket(self) -> tuple[float | None, float | None]:
        """The harshest level that held below the mildest that failed every time, and that one."""
        holds = None
        for level in self._levels():
            if self._verdicts(level) == {"fail"}:
                return holds, level
            holds = level if self._verdicts(level) == {"pass"} else holds
        return holds, None

    def _unconfirmed(self) -> float | None:
        fails = self._bracket()[1]
        return fails if fails is not None and len(self._runs[fails]) < 2 else None

    def _new_level(self) -> float | None:
        search, levels, (holds, fails) = self._search, self._levels(), self._bracket()
        if search.harsh not in levels:
            return search.harsh
        if holds == search.harsh:
            return None
        if search.mild not in levels:
            return search.mild
        # Levels that decided nothing may lie between the two. Each end of that band is narrowed on its own.
        edges = []
        if holds is not None:
            edges.append((holds, levels[levels.index(holds) + 1]))
        if fails is not None and fails != search.mild:
            edges.append((levels[levels.index(fails) - 1], fails))
        for edge in edges:
            low, high = sorted(edge)
            middle = float(f"{math.sqrt(low * high):.2g}")
            middle = round(middle) if search.setting in ("count", "max_hits", "rate") else middle
            if high / low > _CLOSE_ENOUGH and low < middle < high:
                return middle
        return None
