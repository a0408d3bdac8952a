import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from drillyard.activities.runtime import spans
from support.shop import SLOW, stage
from support.watching import ask


def test_phases_and_faults_go_out_in_the_trace_that_the_jobs_carried(yard, shop, monkeypatch, caplog):
    run_id = yard.json("run", shop.drill(stage(SLOW, duration="2s")))["run_id"]
    history, result = ask(yard, lambda at: at.store.history(run_id)), ask(yard, lambda at: at.store.result(run_id))
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received.extend(request.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        try:
            spans.export(history, result)
            monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "0")
            spans.export(history, result)
        finally:
            collector.shutdown()

    named = {span.name: span for span in received}
    root, fault = named["drill shop-drill"], named["fault latency on link bank"]
    assert {"baseline", "stage trouble", "recovery trouble"} < set(named)
    assert fault.parent_span_id == named["stage trouble"].span_id
    assert {it.key: it.value.int_value for it in fault.attributes}["drillyard.hits"] == result.stages[0].faults[0].hits
    assert "were not sent" in caplog.text
    assert {span.trace_id for span in received} == {root.trace_id}
    carried = {row["headers"]["traceparent"] for row in shop.rows("received.jsonl")}
    assert carried == {f"00-{root.trace_id.hex()}-{root.span_id.hex()}-01"}
