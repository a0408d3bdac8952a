import pytest

TARGET = """\
name: shop
links:
  bank:
    protocol: http
    listen: "127.0.0.1:9001"
    upstream: "127.0.0.1:9000"
    tenants: {acme: {header: {x-tenant: acme}}}
  cache: {listen: "127.0.0.1:9003", upstream: "127.0.0.1:9002"}
  db: {protocol: postgres, listen: "127.0.0.1:9005", upstream: "127.0.0.1:9004"}
processes:
  worker: {command: [python, worker.py], replicas: 2}
  bank: {pidfile: bank.pid}
commands:
  freeze: {inject: [./freeze], undo: [./thaw]}
job:
  http: {url: "http://127.0.0.1:8000/orders", json: {order: "{job_id}"}}
effects:
  charge: {file: ledger.jsonl, job_id: order}
probes:
  queue: {command: [./depth]}
settle: 5s
"""

DRILL = """\
name: slow-bank
hypothesis: Zoë's orders survive a slow bank.
target: shop.yaml
load: {rate: 20/s, deadline: 5s}
baseline: 10s
stages:
  - name: slow
    duration: 90s
    faults:
      - {kind: latency, link: bank, delay: 200ms}
expect:
  - success_rate >= 90%
"""


@pytest.fixture
def drill_file(tmp_path):
    """A sound drill, beside its target `shop.yaml`. Neither is ever run."""
    (tmp_path / "shop.yaml").write_text(TARGET, "utf-8")
    (tmp_path / "drill.yaml").write_text(DRILL, "utf-8")
    return tmp_path / "drill.yaml"
