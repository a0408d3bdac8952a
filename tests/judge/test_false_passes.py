"""Runs that once passed a broken system, or failed a sound one. Each is paired with its opposite."""

import pytest

from drillyard.judge.comparison import compare
from drillyard.judge.plan import plan
from drillyard.records import evidence as r
from drillyard.report import tables, text
from support.scripts import SOURCE, Script, drill, run, shop

PAID = shop(effects={"charge": SOURCE})
CAPTURED = shop(effects={"charge": {**SOURCE, "equals": "{order}"}})


def stage_of(fault, duration="10s"):
    return [{"name": "slow", "duration": duration, "faults": [{"link": "bank", **fault}]}]


def hit(script, *hits):
    script.add(r.Hits(at=script.now, fault=0, count=len(hits), first=0, hits=list(hits), **script.at))


@pytest.mark.parametrize(("outcome", "verdict"), [("unknown", "fail"), ("ok", "pass")])
def test_jobs_that_were_running_when_the_fault_came_count_in_the_stage(outcome, verdict):
    script = Script(stages=stage_of({"kind": "error"}), expect=["success_rate >= 90%", "touched.p50 <= 4s"])
    script.baseline(latency=3)
    script.jobs(2, latency=3)
    harmed = script.jobs(28, outcome, latency=3.05)
    script.inject()
    hit(script, *(r.Hit(at=script.now + 0.1, on="POST /", job=job) for job in harmed))
    script.jobs(40, latency=3)
    script.lift()
    script.verify(latency=3)
    result = script.close()

    assert result.verdict == verdict
    assert (result.baseline.jobs, result.stages[0].jobs, result.stages[0].touched.jobs) == (100, 69, 28)
    assert result.stages[0].touched.success_rate == (outcome == "ok")
    assert [(row.name, row.jobs) for row in result.other_rows] == [("before the faults", 1), ("after slow", 110)]
    assert [row[0].text for row in tables.phases(result, intervals=False).rows] == [
        "baseline",
        "before the faults",
        "slow",
        "after slow",
    ]


def test_the_baseline_is_not_made_faster_by_losing_its_slow_jobs():
    script = Script()
    script.baseline(latency=lambda place: 4 if place % 3 else 0.02)
    script.stage()
    assert script.close().baseline.p50 == pytest.approx(4)


@pytest.mark.parametrize(
    ("answer", "finishing", "verdict"),
    [
        ("unfinished", False, "fail"),
        ("unfinished", True, "inconclusive"),
        ("unknown", False, "inconclusive"),
        ("ok", False, "pass"),
    ],
)
def test_an_accepted_job_that_never_finishes_is_stuck(answer, finishing, verdict):
    script = Script(PAID)
    script.baseline()
    job = script.stage(100, lambda place: "timeout" if place == 5 else "ok", accepted=True)[5]
    script.add(r.FollowedUp(at=script.now, jobs={job: answer}, states={job: "new"}, still_finishing=finishing))
    script.rows("effects", "charge", script.ids)
    result = script.close()

    assert result.verdict == verdict
    assert [(it.kind, it.jobs) for it in result.findings] == [("stuck", [job])] * (verdict == "fail")


@pytest.mark.parametrize("count", [0, 5])
def test_jobs_that_paid_and_then_raised_are_counted(count):
    def result_with(**fields):
        script = Script(PAID, **fields)
        script.baseline()
        script.stage(100, lambda place: "unknown" if place < count else "ok")
        script.rows("effects", "charge", script.ids)
        return script.close()

    passed = result_with()
    assert passed.ok and len(passed.effects.unacknowledged) == count
    assert ("5 jobs had an effect although" in passed.reason) == bool(count)
    assert "Drillyard waited 5 s after the last job for late effects." in text.lines(passed)
    assert result_with(expect=["unacknowledged == 0"]).verdict == ("fail" if count else "pass")


@pytest.mark.parametrize("fault", [{"kind": "latency", "delay": "8s"}, {"kind": "duplicate", "after": "8s"}])
@pytest.mark.parametrize(("seconds", "verdict"), [(4, "inconclusive"), (14, "pass")])
def test_a_fault_that_was_cut_short_proves_nothing(fault, seconds, verdict):
    stages = stage_of(fault, f"{seconds}s")
    script = Script(PAID, stages=stages, expect=["success_rate >= 50%"])
    script.baseline()
    script.inject(hits=0)
    began, jobs = script.now, script.jobs(seconds * 10)
    hit(script, *(r.Hit(at=began + place / 10, on="POST /", job=job) for place, job in enumerate(jobs)))
    script.lift()
    script.verify()
    script.rows("effects", "charge", script.ids)
    result = script.close()

    assert {result.verdict, result.checks[0].outcome, *result.measures.values()} == {verdict}
    assert any("to have its full effect" in it for it in plan(drill(stages=stages), PAID).warnings) == (seconds == 4)


@pytest.mark.parametrize(
    ("on", "named", "latency", "words"),
    [
        ("GET /health", False, 0.02, "reached no job"),
        ("GET /rates", False, 0.5, "but Drillyard cannot tell whether the partition on link bank reached a job"),
        ("GET /rates", True, 0.02, "and the system recovered"),
    ],
)
def test_a_fault_must_reach_a_job(on, named, latency, words):
    script = Script(stages=stage_of({"kind": "partition"}))
    script.baseline()
    script.inject(hits=0)
    began, jobs = script.now, script.jobs(100, latency=latency)
    hit(script, r.Hit(at=began, on=on, job=jobs[0] if named else None))
    script.lift()
    script.verify()
    result = script.close()

    assert words in result.reason and ("; but" in result.reason) == ("but" in words)
    assert result.verdict == ("inconclusive" if on == "GET /health" else "pass")


@pytest.mark.parametrize(
    ("unread", "words"),
    [
        (["tls"], "encrypted with TLS"),
        (["http2"], "HTTP/2"),
        (["event_stream"], "an event stream"),
        ([], "`listen` address"),
    ],
)
def test_a_fault_that_hit_nothing_names_the_true_cause(unread, words):
    script = Script(stages=stage_of({"kind": "rewrite", "set": {"a": 1}}))
    script.add(r.Traffic(at=script.now, link="bank", requests=len(unread), unread=unread))
    assert words in run(hits=0, script=script).reason


def with_other_rows(before, after, by_id=0):
    script = Script(CAPTURED)
    script.add(r.Census(at=script.now, effect="charge", when="start", rows=0, unmatched=0))
    script.baseline(values=lambda place: {"order": f"b{place}"})
    script.add(r.Census(at=script.now, effect="charge", when="baseline", rows=100 + before, unmatched=before))
    script.inject()
    jobs = script.jobs(100, values=lambda place: {"order": f"s{place}"})
    script.lift()
    script.verify(values=lambda place: {"order": f"v{place}"})
    keys = [f"{phase}{place}" for phase, count in (("b", 100), ("s", 100), ("v", 110)) for place in range(count)]
    rows = [{"key": key, r.JOB_COLUMN: None} for key in keys] + [{"key": None, r.JOB_COLUMN: it} for it in jobs[:by_id]]
    script.add(r.Census(at=script.now, effect="charge", when="final", rows=1, unmatched=before + after))
    script.rows("effects", "charge", rows)
    return script.close()


def test_rows_that_join_no_job_are_evidence():
    assert with_other_rows(0, 0).ok
    assert [finding.kind for finding in with_other_rows(0, 0, by_id=2).findings] == ["duplicate"]
    assert "3 rows that belong to no job" in with_other_rows(0, 3).doubts[0]
    assert "120 rows that belong to no job" in with_other_rows(20, 120).doubts[0]
    assert with_other_rows(20, 45).ok


@pytest.mark.parametrize(
    ("missing", "verdict"), [(range(30), "inconclusive"), (range(130, 160), "fail"), ((5, 60), "fail")]
)
def test_a_rotated_ledger_is_a_doubt_and_a_gap_is_an_omission(missing, verdict):
    script = Script(PAID)
    script.baseline()
    script.stage()
    script.rows("effects", "charge", [job for place, job in enumerate(script.ids) if place not in missing])
    assert script.close().verdict == verdict


@pytest.mark.parametrize(
    ("latency", "verdict"),
    [
        (0.34, "fail"),
        (lambda place: 0.02 if place < 60 else 0.34, "fail"),
        (lambda place: 0.34 if place < 20 else 0.03, "pass"),
    ],
    ids=["stays slow", "relapses", "recovers"],
)
def test_recovery_needs_latency_near_the_baseline_and_must_last(latency, verdict):
    script = Script(recover_within="5s")
    script.baseline()
    script.inject()
    script.jobs(100, latency=0.3)
    script.lift()
    script.verify(200, latency=latency)
    assert script.close().verdict == verdict


@pytest.mark.parametrize(
    ("cold", "verdict"),
    [(lambda place: 4.9 - place / 25, "inconclusive"), (2.0, "inconclusive"), (0.48, "fail")],
    ids=["draining", "slow throughout", "warm"],
)
def test_a_cold_baseline_cannot_turn_a_failure_into_a_pass(cold, verdict):
    script = Script(expect=["p50 <= baseline * 1.5"])
    script.baseline(latency=cold)
    script.now += 5
    script.inject()
    script.jobs(100, latency=1.5)
    script.lift()
    script.verify(latency=0.48)
    result = script.close()
    assert result.verdict == verdict
    assert ("`warmup`" in result.reason) == (verdict == "inconclusive")


def test_a_slower_baseline_is_no_regression():
    def timed(baseline, stage):
        script = Script()
        script.baseline(latency=baseline)
        script.stage(latency=stage)
        return script.close()

    assert compare(timed(0.02, 0.22), timed(0.08, 0.28)).regressions == []
    assert {it.stage for it in compare(timed(0.02, 0.22), timed(0.02, 0.42)).regressions} == {"slow"}


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([1, None, None, 1], "could not be read 2 of 4 times"),
        ([], "never had data"),
        ([1, 1], "no stop condition fired"),
    ],
)
def test_a_stop_condition_needs_its_data(samples, words):
    script = Script(stop_when=["probe.web.last < 1"])
    script.baseline()
    script.inject()
    script.samples(samples, "web")
    script.jobs(100)
    script.lift()
    script.verify()
    result = script.close()
    assert words in result.reason and result.ok == (samples == [1, 1])
