"""Numbers and phrases that several parts of the judge put into their messages."""

import math
from collections.abc import Mapping, Sequence

from drillyard.records.evidence import Ending
from drillyard.spec.metrics import Unit

_CUT_SHORT: dict[Ending, str] = {
    "completed": "",
    "stop_condition": "{stage} ended early because a stop condition fired",
    "invariant": "{stage} ended early because an invariant was broken",
    "stopped": "{stage} was stopped before it finished",
    "spent": "{stage} ended early",
    "interrupted": "{stage} was interrupted, and no attempt at it ran to the end",
    "refused": "the injector refused to apply the faults of {stage}",
}


def cut_short(ending: Ending, stage: str = "the stage") -> str:
    """Why an attempt ended early. Empty if it did not."""
    return _CUT_SHORT[ending].format(stage=stage)


def amount(value: float, unit: Unit) -> str:
    if unit == "share":
        return _share(value)
    if unit == "dollars":
        return dollars(value)
    return seconds(value) if unit == "seconds" else f"{value:,.3f}".rstrip("0").rstrip(".")


def dollars(value: float) -> str:
    """With two digits that are not zero, however small it is."""
    places = 1 - math.floor(math.log10(abs(value))) if value else 2
    return f"${value:,.{max(places, 2)}f}"


def cost_of(cause: str, before: tuple[float | None, ...], after: tuple[float | None, ...]) -> str:
    """Each side is a job's model calls, tokens and dollars. An empty text if none of them rose by a tenth."""
    forms: list[tuple[Unit, str]] = [("number", " model calls"), ("number", " tokens"), ("dollars", "")]
    rises = [
        f"from {amount(round(old, 1) if unit == 'number' else old, unit)}{noun.removesuffix('s' * (old == 1))} to "
        f"{amount(round(new, 1) if unit == 'number' else new, unit)}"
        for (unit, noun), old, new in zip(forms, before, after, strict=True)
        if old and new and new >= 1.1 * old
    ]
    return f"{cause} takes a job {listed(rises)}" if rises else ""


def _share(value: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    if 0 < value < 0.000001:
        return "under 0.0001%"
    if 0.999999 < value < 1:
        return "over 99.9999%"
    return f"{value * 100:.{3 if value < 0.9995 else 6}g}%"


def seconds(value: float) -> str:
    if 0 < abs(value) < 0.9995:
        return f"{value * 1000:.3g} ms"
    return f"{value:.3g} s" if abs(value) < 100 else f"{value:,.0f} s"


def leftovers(left: list[str]) -> str:
    return f"cleanup is unconfirmed, so a fault may still be in place: {'; '.join(left)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def out_of(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {counted(total, noun)}"


def listed(names: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def envelope_advice(violations: Sequence[Mapping[str, object]]) -> str:
    """For an invariant whose one row may be only the wrapper around its rows, as in {"data": [], "has_more": false}."""
    lists = [name for name, value in violations[0].items() if isinstance(value, list)] if len(violations) == 1 else []
    if not lists:
        return ""
    step = f".{lists[0]}" if lists[0].isidentifier() else f"[{lists[0]!r}]"
    return f". If the violations are the list inside that row, use an `http` source with `path: ${step}`"
