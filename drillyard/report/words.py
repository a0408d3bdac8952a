"""Formats figures, times and users' text, the same way in every report format."""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

from drillyard.judge import wording
from drillyard.records.result import Interval, Result
from drillyard.report.labels import VERDICTS
from drillyard.spec.checks import parse_check
from drillyard.spec.metrics import Metric, Unit

NOTHING = "–"
count = wording.counted
# Controls, direction overrides, surrogates, unassigned code points and line separators.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def printable(text: str) -> str:
    """One line that is safe for a terminal or an XML parser. Unprintable characters become escapes."""
    if text.isprintable():
        return text
    line = " ".join(part.strip() for part in text.replace("\t", " ").replace("\r\n", "\n").split("\n") if part.strip())
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE else char for char in line)


def verdict(result: Result) -> str:
    return result.verdict if result.verdict and result.status != "running" else "running"


def with_sign(outcome: str) -> str:
    """A sign and a word, so that no reader depends on colour."""
    return f"{VERDICTS[outcome].sign} {outcome}"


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


def metric_of(metric_or_check: str) -> Metric | None:
    """None if the text does not start with a metric that this release knows."""
    try:
        return parse_check(f"{metric_or_check.partition(' ')[0]} <= baseline").metric
    except ValueError:
        return None


def unit_of(metric_or_check: str) -> Unit:
    """A result stored by a later release may hold an unknown metric, which is shown as a bare number."""
    metric = metric_of(metric_or_check)
    return metric.unit if metric else "number"


def first_few(names: Sequence[str], limit: int = 5) -> str:
    return ", ".join(names[:limit]) + (" and others" if len(names) > limit else "")


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."


def timestamp(when: datetime | None) -> str:
    return NOTHING if when is None else when.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def cleanup(result: Result) -> str:
    if result.status == "running":
        return "The run has not ended, so an injected fault may still be in place."
    if result.cleanup == "confirmed":
        return "Cleanup is confirmed: no injected fault is still in place."
    left = f" Not undone: {sentence('; '.join(result.leftovers))}" if result.leftovers else ""
    return (
        f"Cleanup is NOT confirmed: an injected fault may still be in place.{left} "
        "To undo it, run `drillyard sweep` on the machine where the injector runs."
    )


def truncate(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def caller(process: str | None) -> str:
    """What a diagram calls the process that made a call."""
    return "your program" if process == "job" else process or "your system"
