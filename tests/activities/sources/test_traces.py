import io
import itertools
import json
import re

import pytest

from drillyard.activities.sources.traces import LOOK_AHEAD, arrivals, check
from drillyard.cli.commands.validate import validate
from drillyard.errors import Invalid
from drillyard.loading.files import load
from drillyard.spec.drill import Replay
from drillyard.spec.numbers import to_json
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target

NOON = 1772366400
EXPECTED = [(0, "acme", "tea"), (0.5, None, "jam"), (2, "globex", "oil")]


@pytest.fixture
def replay(tmp_path):
    def replay(content, speed=1, path="{sku}", **trace):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        target = {
            "name": "shop",
            "folder": str(tmp_path),
            "job": {"http": {"url": f"http://shop.test/{path}"}},
            "traces": {"day": {"file": "trace", **trace}},
        }
        return arrivals(resolve(Target.model_validate(target), {}), Replay(trace="day", speed=speed))

    return replay


def brief(found):
    return [(each.offset, each.tenant, each.vars["sku"]) for each in found]


@pytest.mark.parametrize(
    "content",
    [
        "at,tenant,sku\n0,acme,tea\n0.5,,jam\n2,globex,oil",
        "Monday\r\n\r\nAt;Tenant;SKU\r\n2;globex;oil\r\n0,5;;jam\r\n0;acme;tea\r\n".encode("utf-16"),
        "at,tenant,sku\n2026-03-01T12:00:00Z,acme,tea\n2026-03-01T13:00:00.5+01,,jam\n1 Mar 2026 12:00:02,globex,oil",
        "\n".join(json.dumps({"at": (NOON + at) * 1000, "tenant": who, "sku": sku}) for at, who, sku in EXPECTED),
    ],
    ids=["csv", "spreadsheet", "dates", "json lines"],
)
def test_each_form_gives_the_same_arrivals(replay, content):
    assert brief(replay(content)) == EXPECTED
    assert [each.offset for each in replay(content, speed=4)] == [0, 0.125, 0.5]


def test_spans_from_the_opentelemetry_sdk_are_replayed(replay):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import set_span_in_context

    tracer, exports = TracerProvider().get_tracer("shop"), []
    for at, tenant, sku in reversed(EXPECTED):
        attributes = {"order.sku": sku, "order.sizes": [1, 2], **({"tenant": tenant} if tenant else {})}
        root = tracer.start_span("POST /orders", attributes=attributes, start_time=int((NOON + at) * 1e9))
        child = tracer.start_span("charge", set_span_in_context(root), attributes={"order.sku": "fee"})
        child.end()
        root.end()
        exports.append(MessageToDict(encode_spans([child, root])))
    lines = "\n".join(map(json.dumps, exports))
    document = json.dumps({"resourceSpans": [each["resourceSpans"][0] for each in exports]}, indent=2)

    for content in (lines, document):
        found = list(replay(content, vars={"sku": "order.sku", "sizes": "order.sizes"}))
        assert brief(found) == EXPECTED
        assert found[0].vars == {"sku": "tea", "sizes": [1, 2]}
    assert [each.vars["sku"] for each in replay(lines, span="char*", vars={"sku": "order.sku"})] == ["fee"] * 3


def test_otlp_may_leave_out_or_null_what_protobuf_allows(replay):
    attributes = [
        {"key": "sku", "value": {"laterValue": 1, "stringValue": "tea"}},
        {"key": "weight", "value": {"doubleValue": "1.5"}},
        {"key": "note", "value": None},
        {"value": {"intValue": "1"}},
    ]
    span = {"name": "buy", "parentSpanId": None, "startTimeUnixNano": f"{NOON}000000000", "attributes": attributes}
    export = {"resourceSpans": [{"resource": None, "scopeSpans": [{"spans": None}, {"spans": [span]}]}]}
    content = "{}\n" + json.dumps(export)
    [found] = replay(content)
    assert found.vars == {"name": "buy", "sku": "tea", "weight": 1.5, "note": None, "at": NOON}
    with pytest.raises(Invalid, match="no span named bux; did you mean 'buy'"):
        list(replay(content, span="bux"))
    with pytest.raises(Invalid, match="no spans at which a request came in"):
        list(replay(content.replace('"parentSpanId": null', '"parentSpanId": "a1", "kind": 3')))


def test_a_job_that_names_its_tenant_needs_that_column(replay):
    with pytest.raises(Invalid, match="no column 'tenant'"):
        list(replay("at,customer\n0,acme", path="{tenant}"))


def test_a_recorded_id_never_replaces_the_jobs_own(replay):
    assert "job_id" not in next(replay("at,sku,job_id\n0,tea,old")).vars


def test_arrivals_begin_before_the_end_is_read(replay):
    found = replay("at,sku\n" + "".join(f"{at},tea\n" for at in range(LOOK_AHEAD + 10)) + "1,late\n")
    assert [each.offset for each in itertools.islice(found, 3)] == [0, 1, 2]
    with pytest.raises(Invalid, match="out of order: sort the file"):
        list(found)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("at,sku\n", "no rows or spans to replay"),
        ("time,sku\n0,tea", "no column 'at'"),
        ("at,skus\n0,tea", "no column 'sku'; did you mean 'skus'"),
        ("at,sku\n0,tea\n,jam", "line 3, column 'at'"),
        ("at,sku\n0,tea\n2026-03-01,jam", "some rows have dates and others have seconds"),
        ("at,sku\n46082.5,tea", "spreadsheet's day number"),
        ("at,sku\n46082,tea\n46082.5,jam", "spreadsheet's day number"),
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', "span that cannot be read.*startTimeUnixNano"),
        ("at,sku\n" + "0,tea\n" * 10_001, "limit of 10000 jobs a second"),
    ],
    ids=range(9),
)
def test_a_bad_trace_is_named(replay, content, cause):
    with pytest.raises(Invalid, match=f"trace day .*{cause}"):
        list(replay(content))


def test_the_part_that_a_drill_would_replay_is_checked_beforehand(drill_file):
    def checked(speed):
        drill = load(
            drill_file, overrides=["target.traces.day.file=day.csv", f"load.replay={{trace: day, speed: {speed}}}"]
        )
        check(resolve(drill.target, {}), drill)

    with pytest.raises(Invalid, match="No such file"):
        checked(1)
    drill_file.with_name("day.csv").write_text("at\n0\n200\n")
    checked(1)
    with pytest.raises(Invalid, match="lasts only 5s at speed 40, so it would end within the baseline"):
        checked(40)
    with pytest.raises(Invalid, match="would end before the last stage ends"):
        checked(4)


def test_validate_reads_the_trace_where_it_can(drill_file, capsys):
    changes = ["target.traces.day.file=day.csv", "load.replay={trace: day}"]
    validate(str(drill_file), None, changes, as_json=True)
    assert "The trace was not checked" in capsys.readouterr().err
    drill_file.with_name("day.csv").write_text("time\n0\n")
    with pytest.raises(Invalid, match="no column 'at'"):
        validate(str(drill_file), None, changes, as_json=True)
    with pytest.raises(Invalid, match="use the trace's `tenant` field instead"):
        load(drill_file, overrides=[*changes, "target.traces.day.vars={tenant: customer}"])


def otlp_span(name, number, parent="", **more):
    attributes = [{"key": "sku", "value": {"stringValue": name}}]
    ids = {"traceId": "t", "spanId": str(number), "parentSpanId": parent}
    return {"name": name, **ids, "startTimeUnixNano": str((NOON + number) * 10**9), "attributes": attributes, **more}


def test_a_span_whose_caller_is_not_in_the_file_is_an_entry(replay):
    entries = [otlp_span("order", it, "caller" * (it % 4 > 0), kind=it % 3) for it in range(1, 61)]
    steps = [otlp_span("charge", 100 + it, str(it)) for it in range(1, 61)]
    cut_off = [otlp_span("charge", 200, "unwritten"), otlp_span("select", 201, "unwritten", kind="SPAN_KIND_CLIENT")]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": steps + entries + cut_off}]}]}
    assert [each.vars["sku"] for each in replay(json.dumps(export))] == ["order"] * 60


def exports(name, number, parent):
    """One span, as each tool writes it."""
    span, micros, written = otlp_span(name, number, parent), (NOON + number) * 10**6, f"2026-03-01T12:00:0{number}Z"
    resource = {"resource": {}, "scopeSpans": [{"spans": [span]}]}
    references = [{"refType": "CHILD_OF", "traceID": "t", "spanID": parent}] * bool(parent)
    tags = [{"key": "sku", "type": "string", "value": name}]
    of_jaeger = {"spanID": str(number), "operationName": name, "startTime": micros, "references": references}
    jaeger = {"traceID": "t", "spans": [of_jaeger | {"tags": tags, "processID": "p1"}], "processes": {"p1": {}}}
    flat = {"traceId": "t", "id": str(number), "name": name}
    return {
        "java logger": resource,
        "tempo": {"batches": [{"instrumentationLibrarySpans": [{"spans": [span]}]}]},
        "tempo 2": {"trace": {"resourceSpans": [resource]}},
        "jaeger 3": {"result": {"resourceSpans": [resource]}},
        "protobuf names": json.loads(
            re.sub(r"(?<=[a-z])[A-Z]", lambda it: f"_{it[0].lower()}", json.dumps({"resourceSpans": [resource]}))
        ),
        "jaeger": {"data": [jaeger], "total": 0, "errors": None},
        "zipkin": [flat | {"parentId": parent, "timestamp": micros, "localEndpoint": {}, "tags": {"sku": name}}],
        "langfuse": flat | {"parentObservationId": parent or None, "startTime": written, "sku": name},
        "go logger": {
            "Name": name,
            "SpanContext": {"TraceID": "t", "SpanID": str(number)},
            "Parent": {"SpanID": parent or "0" * 16},
            "StartTime": written,
            "Attributes": [{"Key": "sku", "Value": {"Type": "STRING", "Value": name}}],
        },
    }


@pytest.mark.parametrize("tool", exports("", 0, ""))
def test_spans_are_found_in_each_tools_export(replay, tool):
    lines = [json.dumps(exports(*span)[tool]) for span in (("fee", 2, "1"), ("tea", 1, ""), ("jam", 3, ""))]
    content = "\n".join([lines[0], '{"resourceMetrics": [{}]}', *lines[1:]])
    assert brief(replay(content)) == [(0, None, "tea"), (2, None, "jam")]
    assert brief(replay(content, span="f*")) == [(0, None, "fee")]


def test_what_the_python_sdk_logs_is_replayed(replay):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=(log := io.StringIO()))))
    tracer = provider.get_tracer("shop")
    for at, _, sku in EXPECTED:
        with tracer.start_as_current_span("order", attributes={"order.sku": sku}, start_time=int((NOON + at) * 1e9)):
            tracer.start_span("charge").end()
    expected = [(at, None, sku) for at, _, sku in EXPECTED]
    assert brief(replay(log.getvalue(), vars={"sku": "order.sku"})) == expected
    assert (
        brief(replay(log.getvalue(), vars={"sku": "attributes.order.sku"}, at="start_time", span="order")) == expected
    )


def test_span_chooses_among_ordinary_rows_by_their_name(replay):
    content = "at,name,sku\n0,POST /orders,tea\n1,GET /health,\n2,POST /orders,jam"
    assert brief(replay(content, span="POST /orders")) == [(0, None, "tea"), (2, None, "jam")]
    with pytest.raises(Invalid, match="no column 'name'"):
        list(replay("at,sku\n0,tea", span="POST /orders"))


def test_a_long_decimal_is_replayed_as_written(replay):
    [found] = replay('{"at": 1772366400.123456789, "sku": 1234567890.123456789012}')
    assert to_json(found.vars["sku"]) == b"1234567890.123456789012"
