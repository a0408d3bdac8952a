import pytest

from drillyard.records.result import Finding
from drillyard.report.content.findings import remedy
from drillyard.spec.drill import Drill

DRILL = Drill.model_validate(
    {
        "name": "two-stages",
        "target": "shop",
        "stages": [
            {"name": "slow", "duration": "5s", "faults": [{"kind": "latency", "link": "bank", "delay": "1s"}]},
            {"name": "crash", "duration": "5s", "faults": [{"kind": "kill", "process": "worker"}]},
        ],
    }
)


@pytest.mark.parametrize(
    ("kind", "subject", "stage", "advice"),
    [
        ("duplicate", "charge", "crash", "restarted after a crash"),
        ("duplicate", "charge", "slow", "gets no reply and retries"),
        ("duplicate", "charge", None, "restarted after a crash"),
        ("check", "p95 <= 1s", "slow", "a slow dependency"),
        ("check", "tenant.acme.p95 <= 1s", "slow", "for each tenant"),
        ("check", "link.tenant.requests_per_job < 2", "slow", "retrying in one layer"),
        ("stop_condition", "link.bank.deadline_overruns > 0", "crash", "passing the remaining time"),
        ("invariant", "tenant.acme.p95", "slow", "enforcing the rule"),
    ],
)
def test_the_most_specific_remedy_is_chosen(kind, subject, stage, advice):
    assert advice in remedy(Finding(kind=kind, text="", subject=subject, stage=stage), DRILL)
