"""How figures and users' text are spelled, the same in every format."""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

from drillyard.judge import wording
from drillyard.records.result import Interval, Result
from drillyard.spec.checks import Unit, parse_check

NOTHING = "–"
count = wording.counted
_MARKS = {"pass": "✓", "fail": "✗", "inconclusive": "?", "refused": "⊘", "running": "…"}
# Controls, direction overrides, surrogates, unassigned code points and line separators.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def plain(text: str) -> str:
    """One line that a terminal or an XML parser takes as text: whatever cannot be printed is spelled out."""
    if text.isprintable():
        return text
    line = " ".join(part.strip() for part in text.replace("\t", " ").replace("\r\n", "\n").split("\n") if part.strip())
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE else char for char in line)


def verdict(result: Result) -> str:
    return result.verdict if result.verdict and result.status != "running" else "running"


def marked(outcome: str) -> str:
    """A sign and a word, so that no reader depends on colour."""
    return f"{_MARKS[outcome]} {outcome}" if outcome in _MARKS else outcome


def figure(value: float | None, unit: Unit) -> str:
    return NOTHING if value is None else wording.amount(round(value, 9), unit)


def seconds(value: float | None) -> str:
    return figure(value, "seconds")


def share(value: float | None) -> str:
    return figure(value, "share")


def interval(bounds: Interval | None, unit: Unit) -> str:
    low, high = bounds or (None, None)
    if low is None:
        return "" if high is None else f"at most {figure(high, unit)}"
    return f"at least {figure(low, unit)}" if high is None else f"{figure(low, unit)} to {figure(high, unit)}"


def unit_of(metric_or_check: str) -> Unit:
    """Results also list rules that are not checks on a metric; their values are counts."""
    metric = metric_or_check.partition(" ")[0]
    try:
        return parse_check(f"{metric} <= baseline").metric.unit
    except ValueError:
        return "number"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (" and others" if len(names) > most else "")


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."


def moment(when: datetime | None) -> str:
    return NOTHING if when is None else when.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def cleanup(result: Result) -> str:
    if result.status == "running":
        return "The run has not ended, so a fault may be active."
    if result.cleanup == "confirmed":
        return "Cleanup is confirmed: no fault is left."
    left = f" This may be left: {'; '.join(result.leftovers)}." if result.leftovers else ""
    return f"Cleanup is NOT confirmed.{left} Run `drillyard sweep` on the injector's host to clear it."


def cut(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
