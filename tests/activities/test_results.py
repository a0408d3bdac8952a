"""A result of any size fits in Temporal's history."""

from drillyard.activities.runtime.results import MOST_BYTES, abridged
from drillyard.judge import groups
from drillyard.records.result import Coverage
from support.scripts import failing, run


def test_a_suite_of_thousands_of_runs_keeps_its_verdict_and_says_that_it_was_shortened():
    member = run(100, failing(2))
    whole = groups.suite("s", "suite", [member] * 3000)
    whole = whole.model_copy(update={"coverage": [Coverage(case="x" * 200, outcome="held", note="y" * 5000)] * 3000})
    short = abridged(whole)
    assert len(whole.model_dump_json()) > 2_000_000
    assert len(short.model_dump_json()) <= MOST_BYTES
    assert (short.verdict, short.exit_code, short.reason) == (whole.verdict, whole.exit_code, whole.reason)
    assert "drillyard show s" in short.warnings[-1]


def test_a_small_result_is_unchanged():
    assert abridged(result := run()) == result
