import pytest

from drillyard.judge.comparison import compare
from drillyard.judge.groups import repeats, suite
from drillyard.judge.plan import plan
from drillyard.records.result import Result
from support.scripts import SLOW, SOURCE, Script, drill, failing, run, shop

OLD_THRESHOLD_NOTE = (
    "the value is at the threshold, where no number of jobs decides it; loosen it or set confidence: none"
)


def test_a_suite_takes_its_worst_member():
    good, doubtful = run(), run(hits=0)
    bad = run(100, failing(2), script=Script(name="bad", expect=["success_rate >= 90%"]))
    dirty = good.model_copy(update={"cleanup": "unconfirmed"})
    groups = ([good, good], [good, doubtful], [doubtful, bad], [bad, dirty], [])
    assert [suite("s", "all", members).exit_code for members in groups] == [0, 3, 1, 4, 3]
    assert suite("s", "all", [good, bad]).reason.startswith("1 of 2 drills failed; bad: success_rate was 50%")


def repeated(check, runs):
    return repeats("r", drill(expect=[check]), [run(script=Script(expect=[check]), **how) for how in runs])


def test_repeats_are_judged_on_the_spread_between_runs():
    steady = repeated("p50 <= 1s", [{"latency": it} for it in (0.5, 0.55, 0.6)])
    assert steady.ok
    assert steady.checks[0].interval == (pytest.approx(0.4657, abs=1e-4), pytest.approx(0.6343, abs=1e-4))
    assert (steady.stages[0].jobs, steady.stages[0].p50) == (300, pytest.approx(0.55))
    erratic = repeated("p50 <= 1s", [{"latency": it} for it in (0.1, 0.9, 0.95)])
    assert all(member.ok for member in erratic.runs)
    assert erratic.verdict == "inconclusive"


@pytest.mark.parametrize(("count", "verdict"), [(2, "inconclusive"), (3, "pass")])
def test_repeats_that_agree_still_need_enough_jobs(count, verdict):
    assert repeated("success_rate >= 90%", [{"count": 10}] * count).verdict == verdict


@pytest.mark.parametrize(
    ("how", "doubt", "note"),
    [
        ({}, "success_rate was 100%, and it needs about 19 more jobs", ""),
        ({"outcome": failing(10)}, "success_rate was 90%, and the value is at the threshold", OLD_THRESHOLD_NOTE),
    ],
)
def test_repeats_that_an_earlier_release_worded_are_judged_the_same(how, doubt, note):
    fields = {"expect": ["success_rate >= 90%"]}
    first, *others = [run(10, script=Script(**fields), **each) for each in [how] + [{}] * 19]
    doubts = [f"success_rate >= 90% is not decided in stage slow: {doubt}"]
    stored = first.model_copy(update={"doubts": doubts, "checks": [first.checks[0].model_copy(update={"note": note})]})
    assert bool(first.checks[0].note) == bool(note)
    assert [repeats("r", drill(**fields), [it, *others]).verdict for it in (first, stored)] == ["pass", "pass"]


def test_one_runs_failure_or_doubt_stands_among_repeats():
    assert repeated("p50 <= 1s", [{}, {"latency": 2}, {}]).verdict == "fail"
    assert repeated("p50 <= 1s", [{}, {"hits": 0}, {}]).verdict == "inconclusive"


def test_a_narrow_failure_of_one_repeat_is_left_to_the_check_across_them():
    unlucky = {"outcome": failing(6)}
    narrow = repeated("success_rate >= 90%", [{}] * 9 + [unlucky])
    assert (narrow.verdict, narrow.runs[-1].verdict) == ("pass", "fail")
    assert "run 10: this run failed the check success_rate >= 90%" in narrow.warnings[-1]
    assert repeated("success_rate >= 90%", [unlucky] * 5).verdict == "fail"


def test_a_run_that_met_a_burst_counts_as_much_as_any_other():
    burst = {"outcome": lambda place: "failed" if 40 <= place < 55 else "ok"}
    result = repeated("success_rate >= 90%", [{}, {}, burst] * 2)
    calm, _, bursty = (member.checks[0] for member in result.runs[:3])
    assert bursty.effective_jobs < calm.effective_jobs / 5
    [check] = result.checks
    assert (check.share, check.value) == pytest.approx((0.95, 0.95))
    assert check.effective_jobs < 6 * calm.effective_jobs / 3
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("count", "outages", "calm", "verdict"), [(50, 1, 4, "inconclusive"), (50, 3, 0, "fail"), (100, 1, 4, "fail")]
)
def test_an_outage_in_one_short_repeat_may_be_a_burst_of_its_queue(count, outages, calm, verdict):
    outage = {"count": count, "outcome": lambda place: "failed" if 0.2 <= place / count < 0.9 else "ok"}
    result = repeated("success_rate >= 90%", [outage] * outages + [{"count": count}] * calm)
    assert (result.runs[0].verdict, result.verdict) == ("fail", verdict)


def test_unlike_outages_in_most_short_repeats_are_no_chance():
    outages = [{"count": 50, "outcome": lambda place, at=at: "failed" if place >= at else "ok"} for at in (2, 25, 30)]
    assert repeated("success_rate >= 90%", outages).verdict == "fail"
    assert repeated("success_rate >= 90%", [*outages, {"count": 50}]).verdict == "fail"


@pytest.mark.parametrize(
    ("count", "owned", "lost", "verdict"), [(50, 10, range(10), "fail"), (200, 50, range(10, 45), "inconclusive")]
)
def test_a_tenants_burst_is_judged_by_that_tenants_jobs(count, owned, lost, verdict):
    calm = {"count": count, "values": lambda place: {"tenant": "a" if place < owned else "b"}}
    outage = calm | {"outcome": lambda place: "failed" if place in lost else "ok"}
    assert repeated("tenant.a.success_rate >= 90%", [outage] + [calm] * 4).verdict == verdict


def test_runs_that_pass_alone_pass_together_within_their_interval():
    result = repeated("success_rate >= 90%", [{}, {"outcome": failing(100)}])
    assert result.ok
    assert result.checks[0].interval[0] > 0.9


@pytest.mark.parametrize("confidence", ["50%", "50.00000001%"])
def test_repeats_are_judged_at_the_lowest_confidence(confidence):
    fields = {"expect": ["success_rate >= 90%"], "confidence": confidence}
    runs = [run(100, failing(every), script=Script(**fields)) for every in (10, 20, 25, 20, 25)]
    assert [it.verdict for it in runs] == ["inconclusive", *["pass"] * 4]
    assert repeats("r", drill(**fields), runs).ok


def test_96_of_100_against_94_is_no_regression():
    comparison = compare(run(100, failing(25)), run(100, failing(16)))
    assert (comparison.regressions, comparison.not_comparable) == ([], [])


def test_a_clear_change_is_a_regression_one_way_and_a_gain_the_other():
    good, bad = run(), run(100, failing(3), 0.5)
    assert [it.subject for it in compare(good, bad).regressions] == ["success_rate", "p50", "p95"]
    assert {it.direction for it in compare(bad, good).changes} == {"better", "unclear"}
    assert compare(run(latency=0.2), run(latency=0.21)).regressions == []
    assert compare(suite("a", "s", [good]), suite("b", "s", [bad])).regressions[0].text.startswith("slow-bank: ")


def test_findings_come_and_go():
    def charged(extra):
        script = Script(shop(effects={"charge": SOURCE}))
        script.baseline()
        script.stage()
        script.rows("effects", "charge", script.ids + script.ids[:extra])
        return script.close()

    assert "more than once" in compare(charged(0), charged(2)).regressions[0].text
    assert [it.kind for it in compare(charged(2), charged(0)).mended] == ["duplicate"]
    assert compare(charged(1), charged(2)).regressions == []


def test_runs_of_different_faults_are_not_comparable():
    other = Script(stages=[{"name": "slow", "duration": "10s", "faults": [{**SLOW, "delay": "1s"}]}])
    [why] = compare(run(), run(script=other)).not_comparable
    assert "delay 200ms" in why
    assert "delay 1s" in why


def test_a_plan_tells_which_checks_the_load_can_decide():
    checks = ["success_rate >= 90%", "timeout_rate < 5%", "p99 <= 1s", "success_rate == 100%", "recovery_time < 9s"]
    planned = plan(drill(expect=checks), shop())
    assert [(it.needs, it.decidable) for it in planned.stages[0].checks] == [
        (29, True),
        (59, True),
        (299, False),
        (None, False),
        (None, None),
    ]
    assert (planned.shortest, len(planned.warnings)) == (30, 2)
    assert "  latency on link bank (delay 200ms)" in planned.lines()


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        (
            {"steady_state": ["success_rate >= 95%"]},
            "96% of its jobs succeed, a baseline of 100 jobs still misses the check 21%",
        ),
        ({"load": {"rate": "0.5/s"}, "stop_when": ["success_rate < 50%"]}, "may never fire"),
        ({"load": {"rate": "10/s", "max_jobs": 150}}, "`max_jobs` ends the load after 15 s"),
        ({"expect": ["p50 <= 10s"]}, "can never fail"),
    ],
)
def test_a_plan_warns(fields, warning):
    assert warning in "\n".join(plan(drill(**fields), shop()).warnings)


def test_an_exploration_that_loses_work_in_a_case_that_held_before_is_a_regression():
    def explored(**outcomes):
        return Result(
            run_id="x",
            drill="explore",
            kind="exploration",
            status="finished",
            runs=[Result(run_id="x.1", drill="explore/watch", status="finished")],
            coverage=[{"case": case, "outcome": outcome} for case, outcome in outcomes.items()],
            findings=[{"kind": "omission", "text": it, "stage": it} for it in outcomes if outcomes[it] == "failed"],
        )

    one, both = explored(a="failed", b="held"), explored(a="failed", b="failed")
    assert [finding.stage for finding in compare(one, both).regressions] == ["b"]
    assert ([finding.stage for finding in compare(both, one).mended], compare(both, one).regressions) == (["b"], [])
