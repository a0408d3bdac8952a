"""A run's phases and faults as OpenTelemetry spans, sent where the standard `OTEL_*` settings say."""

import hashlib
import logging
import os

from drillyard.judge.history.run import History
from drillyard.records.evidence import Opened
from drillyard.records.result import Result


def _ids(opened: Opened) -> tuple[str, str]:
    """The trace and its root span, derived so that jobs can name them before the span is sent."""
    digest = hashlib.sha256(opened.job_prefix.encode()).hexdigest()
    return digest[:32], digest[32:48]


def traceparent(opened: Opened) -> str:
    return "00-{}-{}-01".format(*_ids(opened))


def export(history: History, result: Result) -> None:
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not endpoint or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return
    try:
        _send(history, result)
    except Exception as error:
        # The SDK raises many kinds for a bad setting, and none of them may cost a run its result.
        logging.getLogger(__name__).warning("the OpenTelemetry spans of run %s were not sent: %r", result.run_id, error)


def _send(history: History, result: Result) -> None:
    # Imported here since few workers need them, and they are slow to load.
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

    opened = history.opened
    trace_id, root_id = (int(each, 16) for each in _ids(opened))
    unused = [root_id]

    class Ids(RandomIdGenerator):
        def generate_trace_id(self) -> int:
            return trace_id

        def generate_span_id(self) -> int:
            return unused.pop() if unused else super().generate_span_id()

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "drillyard"})
    provider = TracerProvider(resource=resource, id_generator=Ids())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=5)))
    tracer = provider.get_tracer("drillyard")

    def span(parent: trace.Span | None, name: str, start: float, end: float, **facts: str | float) -> trace.Span:
        attributes = {f"drillyard.{key}": value for key, value in facts.items()}
        context = trace.set_span_in_context(parent or trace.INVALID_SPAN)
        made = tracer.start_span(name, context, attributes=attributes, start_time=int(start * 1e9))
        if facts.get("verdict") == "fail":
            made.set_status(trace.StatusCode.ERROR, result.reason)
        made.end(int(end * 1e9))
        return made

    ended = history.closed.at if history.closed else opened.at
    facts = {"run_id": result.run_id, "target": result.target, "verdict": result.verdict or "", "reason": result.reason}
    root = span(None, f"drill {result.drill}", opened.at, ended, **facts)
    if history.baseline:
        span(root, "baseline", history.baseline.started, history.baseline.ended or ended)
    for attempt in history.attempts:
        if attempt.injected and attempt.lifted:
            stage, on, off = opened.drill.stages[attempt.stage], attempt.injected.at, attempt.lifted.at
            parent = span(root, f"stage {stage.name}", on, off, attempt=attempt.number, ending=attempt.lifted.why)
            for fault, hits in zip(stage.faults, attempt.hits, strict=True):
                settings = fault.model_dump_json(exclude_defaults=True)
                span(parent, f"fault {fault}", on, off, kind=fault.kind, hits=hits, settings=settings)
            if attempt.verified:
                span(root, f"recovery {stage.name}", off, attempt.verified.at)
    provider.shutdown()
