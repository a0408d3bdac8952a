"""A check, `METRIC OP VALUE`, parsed once."""

import operator
import re
from dataclasses import dataclass
from typing import Annotated, Literal, cast

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from drillyard.spec.messages import nearest
from drillyard.spec.units import parse_duration, parse_share

Scope = Literal["jobs", "tenant", "probe", "step", "link"]
Unit = Literal["share", "seconds", "number"]

_OF_JOBS = ("success_rate", "timeout_rate", "p50", "p95", "p99", "oldest_job")
STATISTICS: dict[Scope, tuple[str, ...]] = {
    "jobs": (*_OF_JOBS, "recovery_time"),
    "tenant": _OF_JOBS,
    "probe": ("max", "mean", "last", "delta"),
    "step": ("p50", "p95", "p99"),
    "link": ("requests_per_job", "deadline_overruns"),
}
OPERATORS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Metric:
    scope: Scope
    name: str
    """Of the tenant, probe, step or link. Empty for all jobs."""
    statistic: str

    @property
    def unit(self) -> Unit:
        if self.scope in ("probe", "link"):
            return "number"
        return "share" if self.statistic.endswith("_rate") else "seconds"

    def __str__(self) -> str:
        return self.statistic if self.scope == "jobs" else f"{self.scope}.{self.name}.{self.statistic}"


@dataclass(frozen=True)
class Condition:
    text: str
    metric: Metric
    op: str
    baseline_factor: float | None
    """The threshold is `baseline * baseline_factor + offset`, or `offset` alone."""
    offset: float

    def threshold(self, baseline: float | None = None) -> float | None:
        if self.baseline_factor is None:
            return self.offset
        return None if baseline is None else baseline * self.baseline_factor + self.offset

    def holds(self, value: float, threshold: float) -> bool:
        return bool(OPERATORS[self.op](value, threshold))

    def __str__(self) -> str:
        return self.text


def _parse_metric(text: str) -> Metric:
    scope, name, statistic = text.split(".") if text.count(".") == 2 else ("jobs", "", text)
    if statistic not in STATISTICS.get(cast(Scope, scope), ()) or (scope == "jobs") != (not name):
        name = text.split(".")[1] if "." in text else "NAME"
        known = [str(Metric(scope, name, each)) for scope, statistics in STATISTICS.items() for each in statistics]
        raise ValueError(f"{text!r} is not a metric{nearest(text, known)}")
    return Metric(cast(Scope, scope), name, statistic)


def _parse_literal(text: str, unit: Unit) -> float:
    if unit == "number":
        if not re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", text):
            raise ValueError(f"{text!r} is not a number")
        return float(text)
    return parse_share(text) if unit == "share" else parse_duration(text)


def parse_check(text: object) -> Condition:
    if isinstance(text, Condition):
        return text
    found = isinstance(text, str) and re.fullmatch(r"([\w.-]+)\s*(<=|>=|==|<|>)\s*(\S.*)", text.strip())
    if not found:
        raise ValueError(f"{text!r} is not a check: write METRIC OP VALUE, as in success_rate >= 90%")
    metric, tidy = _parse_metric(found[1]), " ".join(found.groups())
    relative = re.fullmatch(r"baseline(?:\s*\*\s*(\d+(?:\.\d+)?))?(?:\s*([+-])\s*(.+))?", found[3])
    if not relative:
        return Condition(tidy, metric, found[2], None, _parse_literal(found[3], metric.unit))
    offset = _parse_literal(relative[3], metric.unit) if relative[3] else 0.0
    return Condition(tidy, metric, found[2], float(relative[1] or 1), -offset if relative[2] == "-" else offset)


Check = Annotated[
    Condition, PlainValidator(parse_check), PlainSerializer(str, return_type=str), WithJsonSchema({"type": "string"})
]
