import pytest

from drillyard.errors import Invalid
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as r
from support.scripts import JOB, SLOW, Script, failing, run, shop

NINETY = ["success_rate >= 90%"]


def test_a_healthy_run_passes_and_says_what_it_did_not_check():
    result = run(latency=0.22, script=Script(expect=NINETY))
    assert (result.verdict, result.status, result.cleanup, result.exit_code) == ("pass", "finished", "confirmed", 0)
    assert (result.baseline.jobs, result.stages[0].jobs, result.stages[0].recovery_time) == (100, 100, 0)
    assert result.stages[0].p50 == pytest.approx(0.22)
    assert result.checks[0].interval == (pytest.approx(0.05 ** (1 / 100)), 1.0)
    assert result.measures == {"recovery": "pass"}
    assert any("declares no `effects`" in text for text in result.not_checked)


def test_the_result_follows_from_the_stored_records_alone():
    script = Script(expect=[*NINETY, "p95 <= 1s"])
    result = run(200, failing(7), lambda place: 0.01 * (place * 37 % 101), script=script)
    again = History()
    for record in script.records:
        again.add(r.RECORD.validate_json(record.model_dump_json()))
    assert judge(again) == judge(again) == result


@pytest.mark.parametrize(("check", "needs"), [(NINETY[0], 29), ("p95 <= 1s", 59), ("p99 <= 1s", 299), ("p50 <= 1s", 5)])
def test_an_undecided_check_says_how_many_more_jobs_it_needs(check, needs):
    short = run(needs - 2, script=Script(expect=[check]))
    assert (short.exit_code, short.checks[0].more_jobs) == (3, 2)
    assert "2 more jobs" in short.reason
    assert run(needs, script=Script(expect=[check])).ok


def test_drifting_latency_far_from_any_threshold_costs_no_jobs():
    assert run(60, latency=lambda place: 0.2 + place / 10_000, script=Script(expect=[*NINETY, "p95 <= 1s"])).ok


def test_failures_in_one_burst_prove_less_than_scattered_ones():
    assert run(300, failing(20), script=Script(expect=NINETY)).ok
    burst = run(300, lambda place: "failed" if 100 <= place < 115 else "ok", script=Script(expect=NINETY))
    assert (burst.verdict, burst.checks[0].value) == ("inconclusive", 0.95)


def test_one_long_outage_is_a_failure():
    assert run(60, lambda place: "failed" if place < 30 else "ok", script=Script(expect=NINETY)).verdict == "fail"


def test_without_confidence_the_point_value_is_judged():
    assert run(10, failing(10), script=Script(expect=NINETY, confidence="none")).ok
    assert run(9, failing(9), script=Script(expect=NINETY, confidence="none")).verdict == "fail"


def test_no_sample_proves_perfection():
    [check] = run(script=Script(expect=["success_rate >= 100%"])).checks
    assert (check.outcome, check.more_jobs) == ("inconclusive", None)
    assert "confidence: none" in check.note


def test_every_check_is_evaluated_and_names_its_jobs():
    script = Script(expect=[*NINETY, "p50 <= baseline * 2 + 10ms", "timeout_rate < 10%"])
    script.baseline()
    ids = script.stage(100, failing(2), 0.3)
    result = script.close()
    assert [check.outcome for check in result.checks] == ["fail", "fail", "pass"]
    assert result.checks[1].threshold == pytest.approx(0.05)
    assert [finding.jobs for finding in result.findings] == [ids[1::2], ids]
    assert (
        result.reason == "success_rate was 50% across 100 jobs in stage slow, which fails the check success_rate >= 90%"
    )
    assert result.reason in repr(result)


@pytest.mark.parametrize("confidence", ["95%", "none"])
def test_a_timeout_is_at_least_as_slow_as_its_deadline(confidence):
    result = run(100, "timeout", script=Script(expect=["p50 <= 10s", "p50 <= 4s"], confidence=confidence))
    assert [(check.outcome, check.value) for check in result.checks] == [("inconclusive", 5), ("fail", 5)]


def test_the_oldest_job_may_have_been_due_before_the_stage():
    script = Script(expect=["oldest_job <= 2s", "p50 <= 1s"])
    ids = script.baseline(latency=lambda place: 4 if place in (10, 98) else 0.02)
    script.stage()
    result = script.close()
    assert [(check.outcome, round(check.value, 2)) for check in result.checks] == [("fail", 4), ("pass", 0.02)]
    assert (result.findings[0].jobs, result.stages[0].jobs) == ([ids[98]], 101)


def test_a_tenant_is_judged_on_its_own_jobs():
    target = shop(job={**JOB, "mix": [{"tenant": "acme"}, {"tenant": "globex"}]})
    script = Script(target, expect=["tenant.acme.success_rate >= 90%", "tenant.globex.success_rate >= 90%"])
    result = run(100, failing(2), mix=lambda place: place % 2, script=script)
    assert [check.outcome for check in result.checks] == ["pass", "fail"]
    assert result.stages[0].metrics["tenant.globex.success_rate"] == 0


def test_a_fault_that_hit_nothing_never_passes():
    result = run(hits=0)
    assert result.exit_code == 3
    assert "latency on link bank hit nothing" in result.reason


def test_a_stage_without_jobs_never_passes():
    assert any(doubt.startswith("no job was sent in stage slow") for doubt in run(0).doubts)


def test_an_unhealthy_baseline_is_the_whole_reason():
    script = Script(expect=NINETY)
    script.baseline(100, failing(2))
    result = script.close(settled=False)
    assert result.doubts == [
        "the baseline was unhealthy, before any fault: success_rate was 50%, "
        "but the steady state requires success_rate >= 90%"
    ]
    assert (result.exit_code, result.stages[0].attempts) == (3, 0)


def test_a_stage_that_never_ran_keeps_the_run_from_passing():
    result = run(script=Script(stages=[{"name": name, "faults": [SLOW]} for name in ("first", "second")]))
    assert (result.verdict, result.reason) == ("inconclusive", "stage second never ran")


def test_a_stop_condition_fails_the_run_and_a_person_does_not():
    script = Script(expect=NINETY)
    fired = run(why="stop_condition", script=script)
    assert (fired.verdict, fired.status, fired.checks[0].outcome) == ("fail", "stopped", "inconclusive")
    stopped = run(why="stopped")
    assert (stopped.verdict, stopped.status) == ("inconclusive", "stopped")


def test_leftovers_outrank_everything_and_never_pass():
    script = Script()
    script.baseline()
    script.stage()
    result = script.close(leftovers=["bank is still paused"])
    assert (result.exit_code, result.verdict) == (4, "inconclusive")
    assert "bank is still paused" in result.reason


def test_a_refusal_is_exit_2_only_if_nothing_was_injected():
    assert Script().close("refused", settled=False, detail="no authorization").exit_code == 2
    script = Script()
    script.baseline()
    script.stage()
    assert script.close("refused").exit_code == 3


def test_a_run_under_way_has_no_verdict_at_any_point():
    script = Script(expect=NINETY)
    run(script=script)
    history = History()
    for record in script.records[:-1]:
        history.add(record)
        result = judge(history)
        assert (result.status, result.verdict, result.findings) == ("running", None, [])


def test_interrupted_attempts_are_never_stitched():
    script = Script(expect=NINETY)
    script.baseline()
    script.stage(100, why="interrupted")
    script.stage(20, attempt=2)
    result = script.close()
    assert (result.verdict, result.stages[0].attempts, result.stages[0].jobs) == ("inconclusive", 2, 20)
    assert run(100, why="interrupted").verdict == "inconclusive"


def test_a_failure_in_an_interrupted_attempt_stands():
    script = Script(expect=NINETY)
    script.baseline()
    script.stage(100, failing(2), why="interrupted")
    script.stage(100, attempt=2)
    result = script.close()
    assert (result.verdict, result.checks[0].note) == ("fail", "in attempt 1")


def test_jobs_that_failed_while_the_injector_was_down_prove_nothing():
    script = Script(expect=NINETY)
    script.baseline()
    script.inject()
    script.jobs(10)
    due = [script.now + place / 10 for place in range(40)]
    index = list(range(script.index, script.index + 40))
    script.add(r.Intents(generator=1, first=script.index, due=due))
    script.now, script.index = script.now + 4, script.index + 40
    script.add(
        r.Outcomes(
            generator=1,
            through=script.now,
            index=index,
            sent=due,
            ended=due,
            outcome=["failed"] * 40,
            accepted=[False] * 40,
        )
    )
    script.lift("interrupted")
    script.verify()
    script.stage(attempt=2)
    assert script.close().ok


def test_orphans_leave_the_rates_and_their_stage_proves_no_pass():
    script = Script(expect=NINETY)
    script.baseline()
    script.inject()
    script.jobs(100, lambda place: "ok" if place < 70 else None)
    script.lift()
    script.restart(gap=3)
    script.verify()
    result = script.close()
    assert (result.verdict, result.stages[0].jobs, result.stages[0].success_rate) == ("inconclusive", 70, 1)
    assert "outcome of 30 of 100 jobs in stage slow was never recorded" in result.reason
    assert "gap of 3 s" in result.interruptions[0]
    assert result.interruptions[1].startswith("the outcome of 30 of 310 jobs was lost")


def test_a_generator_that_fell_behind_is_said():
    assert "fell behind" in run(latency=0.6, late=0.5).warnings[0]
    assert "did not send 50 of 100" in run(100, failing(2, "unsent")).reason


@pytest.mark.parametrize(("spread", "warned"), [(0.3, True), (0.01, False)])
def test_a_delay_lost_in_the_links_jitter_draws_a_warning(spread, warned):
    script = Script()
    script.add(r.Traffic(at=script.now, link="bank", requests=20, round_trips=[0.01, 0.01 + spread] * 10))
    assert any("too small to tell" in text for text in run(script=script).warnings) == warned


def test_an_outcome_without_its_intent_is_refused():
    with pytest.raises(Invalid, match="a job that it never planned"):
        Script().add(
            r.Outcomes(generator=1, through=1, index=[0], sent=[0], ended=[0], outcome=["ok"], accepted=[True])
        )
