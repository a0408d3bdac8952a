import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from drillyard.errors import Invalid
from drillyard.judge import groups
from drillyard.records.result import CheckResult, Finding
from drillyard.report import files, markdown, tables, text, words
from drillyard.report.content.document import Report, headline
from drillyard.report.junit import junit
from drillyard.report.story import job_story
from support import made

HOSTILE = "<b>a</b> [link](x) ![i](y) `c` ``` *d* _e_ | ~~f~~ &amp; ]]>\n# g\x1b[2J\x00\u202e"
SPELLED = "<b>a</b> [link](x) ![i](y) `c` ``` *d* _e_ | ~~f~~ &amp; ]]> # g\\x1b[2J\\x00\\u202e"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def written(path, run):
    files.write(path, run.result, {run.result.run_id: run.history})
    return path.read_text(encoding="utf-8")


def inline(source):
    return [child for token in PARSER.parse(source) for child in token.children or ()]


def cases(result):
    root = ElementTree.fromstring(junit(result))
    found = {(case.get("classname"), case.get("name")): [it.tag for it in case] for case in root.iter("testcase")}
    assert [int(root.get(name)) for name in ("failures", "errors")] == [
        list(found.values()).count([tag]) for tag in ("failure", "error")
    ]
    return found


def test_the_terminal_ends_on_the_verdict_and_points_to_a_story():
    lines = text.lines(made.run("fail").result)
    assert lines[-2].startswith("FAIL: ")
    assert lines[-1].startswith("Cleanup is confirmed")
    assert f"To see what happened to one of these jobs: drillyard show r1 --job {made.TWICE}" in lines
    assert "Not checked:" in lines


def test_an_undecided_check_says_how_many_more_jobs_it_needs_whatever_its_note_says():
    fields = {"value": 0.95, "threshold": 0.9, "interval": (0.8, 0.99), "more_jobs": 30, "note": "no more jobs came"}
    check = CheckResult(stage="slow", check="success_rate >= 90%", outcome="inconclusive", **fields)
    assert tables.check_detail(check) == (
        "measured 95% (plausible range: 80% to 99%); no more jobs came; "
        "it would take about 30 more jobs to tell pass from fail"
    )


def test_an_unconfirmed_cleanup_is_named_in_every_format():
    result = made.run("pass").result.model_copy(update={"cleanup": "unconfirmed", "leftovers": ["a paused bank"]})
    for output in ("\n".join(text.lines(result)), markdown.summary(result), junit(result)):
        assert "a paused bank" in output
    assert cases(result)["lost-reply", "cleanup"] == ["error"]


@pytest.mark.parametrize(("ending", "tags"), [("pass", []), ("fail", ["failure"]), ("inconclusive", ["error"])])
def test_junit_is_green_only_for_a_pass(ending, tags):
    found = cases(made.run(ending).result)
    assert found["lost-reply", "verdict"] == tags
    assert any(found.values()) == (ending != "pass")


def test_junit_is_green_where_the_command_exits_0():
    result, _ = made.suite("pass", "inconclusive")
    passed = result.model_copy(update={"verdict": "pass", "measures": {"evidence": "fail"}})
    assert not any(cases(passed).values())


def test_junit_of_a_suite_that_was_cut_short_is_not_green():
    result, _ = made.suite("pass", "pass")
    found = cases(result.model_copy(update={"verdict": "inconclusive"}))
    assert found["case-2", "verdict"] == []
    assert found["nightly (suite)", "verdict"] == ["error"]


def test_markup_and_control_characters_stay_text(tmp_path):
    run = made.run("fail", name=HOSTILE, text=HOSTILE)
    for lines in (text.lines(run.result), job_story(run.history, made.REFUSED).lines()):
        assert all(line.isprintable() for line in lines)
        assert SPELLED in "\n".join(lines)
    assert (SPELLED, "verdict") in cases(run.result)
    for source in (markdown.summary(run.result), written(tmp_path / "report.md", run)):
        assert {token.type for token in inline(source)} <= {"text", "strong_open", "strong_close"}
        assert "html_block" not in {token.type for token in PARSER.parse(source)}
        assert SPELLED in [token.content for token in inline(source)]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text("ab1 .)_*`[]<>!#&;\\|~-+=:/\n\t", min_size=1, max_size=12))
def test_escaped_markdown_renders_as_what_was_written(source):
    escaped = markdown.escape(source)
    assert {token.type for token in PARSER.parse(escaped)} <= {"paragraph_open", "inline", "paragraph_close"}
    assert "".join(token.content for token in inline(escaped)) == words.printable(source).strip()


def test_markdown_has_every_section(tmp_path):
    source = written(tmp_path / "report.md", made.run("fail"))
    assert len([line for line in source.splitlines() if line.startswith("## ")]) == 7
    assert "| charge | 249 | confirm (248) | 1 stuck: timed out |" in source
    assert "drillyard run lost-reply.yaml --seed 7" in source


def test_json_holds_the_result_and_the_analysis(tmp_path):
    run = made.run("fail")
    report = Report.model_validate_json(written(tmp_path / "deeper" / "report.JSON", run))
    assert report.result == run.result
    assert [story.job_id for story in report.cases[0].stories] == [made.TWICE, made.LOST]


def test_a_groups_findings_are_in_order_of_harm_and_include_its_own(tmp_path):
    result, runs = made.suite("fail", "fail")
    worse = Finding(kind="regression", text="p95 rose", subject="p95")
    result = result.model_copy(update={"findings": [*result.findings, worse]})
    files.write(tmp_path / "suite.json", result, {run_id: run.history for run_id, run in runs.items()})
    findings = json.loads((tmp_path / "suite.json").read_bytes())["findings"]
    assert [it["finding"]["kind"] for it in findings] == ["duplicate"] * 2 + ["omission"] * 2 + ["regression"]


def test_a_run_can_be_reported_at_any_point_of_its_course(tmp_path):
    records = made.run("fail").records
    for length in range(1, len(records)):
        assert "is still running" in written(tmp_path / "report.md", made.of(records[:length]))


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(Invalid, match=r"end the name in one of \.html, \.htm, \.md, \.json"):
        written(tmp_path / "report.pdf", made.run("pass"))


def test_a_headline_lays_a_failure_to_the_one_target_that_failed():
    members = [made.run(ending).result.model_copy(update={"target": f"shop-{ending}"}) for ending in ("fail", "pass")]
    line = headline(groups.suite("r", "demo", members))
    assert "on shop-fail" in line
    assert "shop-pass" not in line
