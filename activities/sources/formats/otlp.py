"""Spans from OTLP JSON. As in any protobuf JSON, a field may be null or left out, and a number may be text."""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import JsonValue

from drillyard.activities.sources.formats.span import KINDS, Span
from drillyard.spec.templates import as_text

_OTHER_SIGNALS = ("resourceMetrics", "resourceLogs", "resourceProfiles", "scopeMetrics", "scopeLogs")


def _get(holder: dict[str, Any], name: str) -> Any:
    """Protobuf's JSON allows a field's own name, `span_id`, beside `spanId`."""
    return holder[name] if name in holder else holder.get(_snake_case(name))


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def resources_in(export: dict[str, Any]) -> list[dict[str, Any]] | None:
    """None if this is not OTLP. An export of no spans is written as `{}`, and Tempo calls its resources batches."""
    for name in ("resourceSpans", "resource_spans", "batches"):
        if name in export:
            return export[name] or []
    if _get(export, "scopeSpans") is not None:
        return [export]
    return [] if not export or any(_get(export, name) is not None for name in _OTHER_SIGNALS) else None


def spans(resources: list[dict[str, Any]]) -> Iterator[Span]:
    for resource in resources:
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        for scope in _get(resource, "scopeSpans") or _get(resource, "instrumentationLibrarySpans") or []:
            for span in scope.get("spans") or []:
                kind = span.get("kind") or 0
                if (start := _get(span, "startTimeUnixNano")) is None:
                    raise KeyError("startTimeUnixNano")
                yield Span(
                    trace=_get(span, "traceId") or "",
                    id=_get(span, "spanId") or "",
                    parent=_get(span, "parentSpanId") or "",
                    name=span.get("name") or "",
                    kind=KINDS[kind] if isinstance(kind, int) else kind,
                    start=int(start) / 1e9,
                    attributes=shared | _attributes(span.get("attributes")),
                )


def _attributes(pairs: list[dict[str, Any]] | None) -> dict[str, JsonValue]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or [] if pair.get("key")}


def _value(value: dict[str, Any]) -> JsonValue:
    for kind, held in value.items():
        if held is None:
            continue
        match _snake_case(kind):
            case "string_value" | "bytes_value":
                return str(held)
            case "bool_value":
                return bool(held)
            case "int_value":
                return int(held)
            case "double_value":
                return float(as_text(held)) if math.isfinite(float(as_text(held))) else str(held)
            case "array_value":
                return [_value(item or {}) for item in held.get("values") or []]
            case "kvlist_value":
                return _attributes(held.get("values"))
    return None
