"""A check, `METRIC OP VALUE`, parsed once."""

import operator
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from drillyard.spec.messages import nearest
from drillyard.spec.metrics import METRICS, UNNAMED_SCOPES, Metric, Unit
from drillyard.spec.units import parse_dollars, parse_duration, parse_share

OPERATORS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Condition:
    text: str
    metric: Metric
    op: str
    baseline_factor: float | None
    """The threshold is `baseline * baseline_factor + offset`, or `offset` alone."""
    offset: float
    against_control: bool = False
    """The stage's control group stands in for the baseline."""

    def threshold(self, baseline: float | None = None) -> float | None:
        if self.baseline_factor is None:
            return self.offset
        return None if baseline is None else baseline * self.baseline_factor + self.offset

    def holds(self, value: float, threshold: float) -> bool:
        return bool(OPERATORS[self.op](value, threshold))

    def __str__(self) -> str:
        return self.text


def _parse_metric(text: str) -> Metric:
    parts = text.split(".")
    scope, name, statistic = {1: ["jobs", "", text], 2: [parts[0], "", parts[-1]], 3: parts}.get(
        len(parts), ["", "", ""]
    )
    kind = METRICS.get((scope, statistic))
    if not kind or (scope in UNNAMED_SCOPES) == bool(name) or str(Metric(kind.scope, name, statistic)) != text:
        name = parts[1] if len(parts) > 1 else "NAME"
        known = [str(Metric(each.scope, name, each.statistic)) for each in METRICS.values()]
        raise ValueError(f"{text!r} is not a metric{nearest(text, known)}")
    return Metric(kind.scope, name, statistic)


def _parse_literal(text: str, unit: Unit) -> float:
    if unit == "number":
        if not re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", text):
            raise ValueError(f"{text!r} is not a number")
        return float(text)
    return {"share": parse_share, "seconds": parse_duration, "dollars": parse_dollars}[unit](text)


def parse_check(text: object) -> Condition:
    if isinstance(text, Condition):
        return text
    found = isinstance(text, str) and re.fullmatch(r"([\w.-]+)\s*(<=|>=|==|<|>)\s*(\S.*)", text.strip())
    if not found:
        raise ValueError(f"{text!r} is not a check: write METRIC OP VALUE, as in success_rate >= 90%")
    metric, tidy = _parse_metric(found[1]), " ".join(found.groups())
    relative = re.fullmatch(r"(?:baseline|control)(?:\s*\*\s*(\d+(?:\.\d+)?))?(?:\s*([+-])\s*(.+))?", found[3])
    if not relative:
        return Condition(tidy, metric, found[2], None, _parse_literal(found[3], metric.unit))
    offset = _parse_literal(relative[3], metric.unit) if relative[3] else 0.0
    offset = -offset if relative[2] == "-" else offset
    return Condition(tidy, metric, found[2], float(relative[1] or 1), offset, found[3].startswith("control"))


Check = Annotated[
    Condition, PlainValidator(parse_check), PlainSerializer(str, return_type=str), WithJsonSchema({"type": "string"})
]
