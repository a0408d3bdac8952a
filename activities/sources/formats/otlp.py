"""Spans from OTLP JSON. As in any protobuf JSON, a field may be null or left out, and a number may be text."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import JsonValue


class Span(NamedTuple):
    id: str
    name: str
    is_root: bool
    start: float
    attributes: dict[str, JsonValue]
    """Its own, over those of its resource."""


def is_export(row: dict[str, Any]) -> bool:
    """An export of no spans is written as `{}`."""
    return not row or "resourceSpans" in row


def spans(export: dict[str, Any]) -> Iterator[Span]:
    for resource in export.get("resourceSpans") or []:
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        for scope in resource.get("scopeSpans") or []:
            for span in scope.get("spans") or []:
                yield Span(
                    id=span.get("spanId") or "",
                    name=span.get("name") or "",
                    is_root=not (span.get("parentSpanId") or "").strip("0"),
                    start=int(span["startTimeUnixNano"]) / 1e9,
                    attributes=shared | _attributes(span.get("attributes")),
                )


def _attributes(pairs: list[dict[str, Any]] | None) -> dict[str, JsonValue]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or [] if pair.get("key")}


def _value(value: dict[str, Any]) -> JsonValue:
    for kind, held in value.items():
        if held is None:
            continue
        match kind:
            case "stringValue" | "bytesValue":
                return str(held)
            case "boolValue":
                return bool(held)
            case "intValue":
                return int(held)
            case "doubleValue":
                return float(held) if math.isfinite(float(held)) else str(held)
            case "arrayValue":
                return [_value(item or {}) for item in held.get("values") or []]
            case "kvlistValue":
                return _attributes(held.get("values"))
    return None
