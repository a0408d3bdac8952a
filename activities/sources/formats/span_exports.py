"""Finds the spans in what tracing back ends and SDKs export."""

from collections.abc import Iterator
from typing import Any

from drillyard.activities.sources.formats import otlp
from drillyard.activities.sources.formats.rows import Row
from drillyard.activities.sources.formats.span import KINDS, Span


def spans_in(row: Row, time_column: str) -> list[Span] | None:
    """None if the row is not spans. One that has the trace's own time column is read as an ordinary row."""
    if (resources := otlp.resources_in(row)) is not None:
        return list(otlp.spans(resources))
    if time_column in row:
        return None
    for wrapper in ("trace", "result", "data", "traces"):
        inside = row.get(wrapper)
        items: list[Any] = inside if isinstance(inside, list) else [inside]
        if items and all(isinstance(item, dict) and (_is_jaeger(item) or otlp.resources_in(item)) for item in items):
            return [span for item in items for span in spans_in(item, time_column) or []]
    if _is_jaeger(row):
        return list(_of_jaeger(row))
    return next(([read(row)] for keys, read in _SINGLE_SPANS if row.keys() >= keys), None)


def _is_jaeger(row: Row) -> bool:
    return "traceID" in row and isinstance(row.get("spans"), list)


def _of_jaeger(trace: Row) -> Iterator[Span]:
    for span in trace["spans"]:
        process = span.get("process") or (trace.get("processes") or {}).get(span.get("processID")) or {}
        tags = {tag["key"]: tag.get("value") for tag in [*(process.get("tags") or []), *(span.get("tags") or [])]}
        parents = [it["spanID"] for it in span.get("references") or [] if it.get("traceID") in (None, trace["traceID"])]
        yield Span(
            trace["traceID"],
            span["spanID"],
            next(iter(parents), span.get("parentSpanID") or ""),
            span["operationName"],
            tags.get("span.kind") or "",
            span["startTime"] / 1e6,
            {"service.name": process.get("serviceName"), **tags},
        )


def _of_zipkin(row: Row) -> Span:
    parent, kind, start = row.get("parentId") or "", row.get("kind") or "", row["timestamp"] / 1e6
    return Span(row["traceId"], row["id"], parent, row.get("name") or "", kind, start, row | (row.get("tags") or {}))


def _of_python_console(row: Row) -> Span:
    attributes = row | ((row.get("resource") or {}).get("attributes") or {}) | (row.get("attributes") or {})
    ids, parent = row["context"], row["parent_id"] or ""
    return Span(ids["trace_id"], ids["span_id"], parent, row["name"], row["kind"], row["start_time"], attributes)


def _of_go_console(row: Row) -> Span:
    pairs: list[Any] = [*(row.get("Resource") or []), *(row.get("Attributes") or [])]
    ids, attributes = row["SpanContext"], {pair["Key"]: pair["Value"]["Value"] for pair in pairs}
    kind = KINDS[row.get("SpanKind") or 0]
    return Span(ids["TraceID"], ids["SpanID"], row["Parent"]["SpanID"], row["Name"], kind, row["StartTime"], attributes)


def _of_langfuse(row: Row) -> Span:
    parent = row["parentObservationId"] or ""
    return Span(row["traceId"], row["id"], parent, row.get("name") or "", "", row["startTime"], row)


_SINGLE_SPANS = (
    ({"traceId", "id", "parentObservationId", "startTime"}, _of_langfuse),
    ({"traceId", "id", "timestamp", "localEndpoint"}, _of_zipkin),
    ({"name", "context", "kind", "parent_id", "start_time"}, _of_python_console),
    ({"Name", "SpanContext", "Parent", "StartTime"}, _of_go_console),
)
