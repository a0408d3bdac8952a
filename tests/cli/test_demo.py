"""The demo, and its closing sentences."""

import json

import pytest

from drillyard.cli.views.side_by_side import conclusion
from drillyard.client.demo import Orders
from drillyard.records.result import Effects, Finding, Result

LOST = Finding(kind="omission", text="-", subject="purchase, payment and booking")
TWICE = Finding(kind="duplicate", text="-", subject="payment", jobs=["a", "b"])
PARTLY = Finding(kind="partial", text="-", subject="booking")
SLOW = Finding(kind="check", text="too slow")


@pytest.mark.parametrize(
    ("verdict", "findings", "said"),
    [
        ("fail", [LOST, SLOW], "mesh lost 10 of 48 accepted orders: no purchase, payment or booking was made."),
        (
            "fail",
            [TWICE, PARTLY, PARTLY],
            "mesh made a duplicate payment for 2 of 50 orders. "
            "It also left 3 of 50 orders with records that do not match how the order ended.",
        ),
        ("fail", [SLOW], "mesh failed: the judge's reason."),
        ("inconclusive", [], "mesh neither passed nor failed: the judge's reason."),
        ("pass", [], "mesh passed."),
    ],
)
def test_the_conclusion_follows_the_findings(verdict, findings, said):
    result = Result(
        run_id="run",
        drill="demo",
        target="mesh",
        status="finished",
        verdict=verdict,
        reason="the judge's reason",
        findings=findings,
        effects=Effects(counts={"omissions": 10, "partial": 3}),
    )

    assert conclusion(result, Orders(sent=50, accepted=48)) == said


@pytest.mark.alone
def test_the_demo_shows_a_double_payment_and_its_cure(own_yard, tmp_path):
    naive, hardened = own_yard.json("demo", "--report", tmp_path / "report.json")

    assert [(finding["kind"], finding["subject"]) for finding in naive["findings"]] == [("duplicate", "payment")]
    assert hardened["verdict"] == "pass", hardened["reason"]
    report = json.loads((tmp_path / "report.json").read_text())
    assert "gets no reply and retries" in report["findings"][0]["suggestion"]
    case = report["cases"][0]
    retried = {event["text"] for story in case["stories"] for event in story["events"] if event["kind"] == "retry"}
    assert retried == {"retried on link payments: POST /payments"}
    assert all(any(probe["highest"]) or None in probe["highest"] for probe in case["timeline"]["probes"])
