"""Every kind that can appear in a result has its words in the reports."""

from typing import get_args

import pytest

from drillyard.judge.history.jobs import OUTCOMES
from drillyard.records import evidence
from drillyard.records.result import CheckResult, Finding, Harm, Measure, Verdict
from drillyard.report import files, labels, tables, text, words
from drillyard.report.content import document, findings
from drillyard.report.junit import junit
from drillyard.report.live import progress, views
from drillyard.spec.faults import FAULTS
from drillyard.spec.metrics import METRICS, Metric
from support import made

EVERY_METRIC = [Metric(it.scope, "" if it.scope == "jobs" else "bank", it.statistic) for it in METRICS.values()]


@pytest.fixture(scope="module")
def run():
    return made.run("pass", steps=False)


@pytest.mark.parametrize(
    ("table", "kinds"),
    [
        (findings.FINDING_KINDS, get_args(Harm)),
        (labels.VERDICTS, (*get_args(Verdict), "running")),
        (labels.MEASURES, get_args(Measure)),
        (labels.JOB_OUTCOMES, OUTCOMES),
        (labels.STAGE_ENDINGS, get_args(evidence.Ending)),
        (views.STYLES, get_args(progress.State)),
    ],
    ids=["findings", "verdicts", "measures", "job outcomes", "stage endings", "live states"],
)
def test_a_table_has_one_entry_for_each_kind(table, kinds):
    assert set(table) == set(kinds)


def test_no_two_kinds_of_finding_share_a_label():
    assert len({kind.label for kind in findings.FINDING_KINDS.values()}) == len(get_args(Harm))


@pytest.mark.parametrize("kind", get_args(Harm))
def test_a_finding_of_each_kind_is_reported_with_its_label_and_remedy(run, kind):
    finding = Finding(kind=kind, text="something went wrong", subject="charge", jobs=[made.TWICE])
    result = run.result.model_copy(update={"verdict": "fail", "findings": [finding]})
    report = document.build(result, {result.run_id: run.history})
    entry = findings.FINDING_KINDS[kind]

    assert [advice.suggestion for advice in report.findings] == [entry.remedy]
    assert entry.remedy.endswith(".")
    assert report.cases[0].offences == {made.TWICE: [f"{entry.label}: charge"]}


def test_remedies_name_only_faults_and_metrics_that_exist():
    assert {fault for kind in findings.FINDING_KINDS.values() for fault in kind.remedy_by_fault} <= set(FAULTS)
    assert set(findings.REMEDY_BY_METRIC) <= {name for scope_and_statistic in METRICS for name in scope_and_statistic}


@pytest.mark.parametrize("metric", EVERY_METRIC, ids=str)
def test_a_check_on_each_metric_is_shown_in_its_unit(metric):
    check = CheckResult(stage="slow", check=f"{metric} <= baseline", outcome="fail", value=0.5, threshold=0.25)
    value, limit = {
        "share": ("50%", "25%"),
        "seconds": ("500 ms", "250 ms"),
        "number": ("0.5", "0.25"),
        "dollars": ("$0.50", "$0.25"),
    }[metric.unit]

    assert tables.check_detail(check) == f"measured {value}; in this run, the limit is {limit}"


@pytest.mark.parametrize("verdict", get_args(Verdict))
def test_each_verdict_is_stated_and_only_a_pass_is_green_in_junit(run, verdict):
    result = run.result.model_copy(update={"verdict": verdict})

    assert text.lines(result)[-2].startswith(verdict.upper())
    assert labels.VERDICTS[verdict].headline in document.headline(result)
    assert ("<failure" in junit(result) or "<error" in junit(result)) == (verdict != "pass")


@pytest.mark.parametrize("extension", files.FORMATS)
def test_each_format_states_the_headline_and_the_cleanup(run, tmp_path, extension):
    path = tmp_path / f"report{extension}"
    result = run.result.model_copy(update={"reason": "all went well"})
    files.write(path, result, {result.run_id: run.history})

    assert "lost-reply on shop passed: all went well." in path.read_text()
    assert words.cleanup(result) in path.read_text()
