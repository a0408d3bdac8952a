import pytest

from drillyard.records import evidence as r
from drillyard.records.result import Finding
from drillyard.report.content.findings import causes, remedy
from support.scripts import Script


@pytest.mark.parametrize(
    ("kind", "subject", "causes", "advice"),
    [
        ("duplicate", "charge", ["kill"], "restarted after a crash"),
        ("duplicate", "charge", ["latency"], "gets no reply and retries"),
        ("check", "p95 <= 1s", ["latency", "kill"], "a timeout and a limited number of retries"),
        ("check", "p95 <= 1s", ["latency"], "a slow dependency"),
        ("check", "tenant.acme.p95 <= 1s", ["latency"], "for each tenant"),
        ("check", "link.tenant.requests_per_job < 2", ["latency"], "retrying in one layer"),
        ("stop_condition", "link.bank.deadline_overruns > 0", ["kill"], "passing the remaining time"),
        ("invariant", "tenant.acme.p95", ["latency"], "enforcing the rule"),
    ],
)
def test_the_most_specific_remedy_is_chosen(kind, subject, causes, advice):
    assert advice in remedy(Finding(kind=kind, text="", subject=subject), causes)


def test_only_faults_that_met_the_findings_jobs_are_blamed():
    faults = [{"kind": "drop_reply", "link": "bank"}, {"kind": "kill", "process": "worker"}]
    script = Script(stages=[{"name": "both", "faults": faults}])
    script.baseline()
    script.inject()
    lost_reply, crashed, untouched = script.jobs(3, latency=0.05)
    hits = [r.Hit(at=script.now - 0.29, on="POST /", job=lost_reply), r.Hit(at=script.now - 0.19, on="worker[0]")]
    script.add(
        *(r.Hits(at=script.now, fault=n, count=1, first=0, hits=[hit], **script.at) for n, hit in enumerate(hits))
    )

    def blamed(job):
        return causes(Finding(kind="duplicate", text="", jobs=[job]), script.history)

    assert (blamed(lost_reply), blamed(crashed), blamed(untouched)) == (
        ["drop_reply"],
        ["kill"],
        ["drop_reply", "kill"],
    )
