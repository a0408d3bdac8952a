"""`compare` and `trend` must agree on when two runs have the same finding."""

import pytest

from drillyard.judge.comparison import compare
from drillyard.records.result import Finding, Result
from drillyard.report.trend import trends


def failed(run_id, kind, subject, stage):
    finding = Finding(kind=kind, text=f"as run {run_id} words it", subject=subject, stage=stage)
    return Result(run_id=run_id, drill="d", status="finished", verdict="fail", findings=[finding])


@pytest.mark.parametrize(
    ("kind", "subject", "stage", "same"),
    [
        ("duplicate", "a", "second", True),
        ("duplicate", "b", "first", False),
        ("invariant", "a", "second", True),
        ("invariant", "b", "first", False),
        ("omission", "b", "second", True),
        ("partial", "b", "second", True),
        ("stop_condition", "a", "second", True),
        ("stop_condition", "b", "first", False),
        ("no_recovery", "a", "first", True),
        ("no_recovery", "a", "second", False),
        ("check", "a", "first", True),
        ("check", "a", "second", False),
        ("check", "b", "first", False),
    ],
)
def test_compare_and_trend_recognise_the_same_findings(kind, subject, stage, same):
    before, after = failed("r1", kind, "a", "first"), failed("r2", kind, subject, stage)
    [trend] = trends([before, after])
    assert len(compare(before, after).regressions) == (0 if same else 1)
    assert [streak.runs for streak in trend.streaks] == ([2] if same else [1, 1])
