import pytest

from drillyard.judge import live
from drillyard.records import evidence as r
from support.scripts import Script, failing, shop

PROBED = {"probes": {"queue": {"command": ["depth"]}}}


def under_fault(**fields):
    script = Script(**fields)
    script.baseline()
    script.inject()
    return script


def breach(script, later=0.0):
    return live.breach(script.history, 0, script.at["attempt"], script.now + later)


def test_a_stop_condition_looks_at_the_last_window():
    script = under_fault(stop_when=["success_rate < 50%"])
    script.jobs(20, "failed")
    assert breach(script) is None
    script.jobs(10, "failed")
    assert breach(script) == "success_rate < 50% (success_rate was 40% over the last 5 s)"


def test_a_window_needs_five_jobs():
    script = under_fault(stop_when=["success_rate < 50%"])
    script.now += 6
    script.jobs(4, "failed")
    assert breach(script) is None
    script.jobs(1, "failed")
    assert breach(script)


def test_a_pending_job_is_as_slow_as_its_age_and_fails_at_its_deadline():
    slow, failed = under_fault(stop_when=["p95 > 2s"]), under_fault(stop_when=["success_rate < 50%"])
    for script in (slow, failed):
        script.jobs(40, None)
    assert breach(slow)
    assert breach(failed) is None
    assert failed.history.pending(failed.now) == 40
    failed.jobs(20, None)
    assert breach(failed)


def test_stale_evidence_fires_nothing():
    script = under_fault(stop_when=["p95 > 2s"])
    script.jobs(10, None)
    assert breach(script, later=4) is None


def test_an_earlier_attempts_timeouts_are_not_held_against_the_next():
    script = under_fault(stop_when=["success_rate < 50%"], window="1s")
    script.jobs(50, "timeout")
    script.lift("interrupted")
    script.verify(10)
    script.inject(attempt=2)
    script.jobs(5)
    assert breach(script) is None


@pytest.mark.parametrize(("last", "decided"), [("ok", True), (None, False)])
def test_the_baseline_waits_for_its_jobs_unless_it_is_already_unhealthy(last, decided):
    healthy, unhealthy = Script(), Script()
    healthy.baseline(100, lambda place: last if place == 99 else "ok")
    unhealthy.baseline(100, lambda place: last if place == 99 else "failed")
    assert live.undecided(healthy.history, 0, healthy.now, healthy.now) == (not decided)
    assert (live.baseline_decided(healthy.history), live.baseline_decided(unhealthy.history)) == (decided, True)


def test_the_snapshot_is_of_the_last_window():
    script = under_fault()
    script.jobs(50, failing(2), 0.05)
    window = live.snapshot(script.history, script.now)
    assert (window.jobs, window.success_rate, window.p50) == (50, 0.5, pytest.approx(0.05))


def lifted(**fields):
    script = under_fault(**fields)
    script.jobs(50, "failed")
    script.lift()
    return script


def test_recovery_takes_a_whole_window_and_is_dated_from_its_start():
    script = lifted(expect=["recovery_time <= 2s"], steady_state=["success_rate >= 95%"])
    script.jobs(30, "failed")
    came = script.now
    script.jobs(49)
    assert live.recovered_at(script.history, 0, 1, script.now) is None
    script.verify(2)
    assert live.recovered_at(script.history, 0, 1, script.now) == pytest.approx(came)
    result = script.close()
    assert (result.stages[0].recovery_time, result.checks[0].outcome) == (pytest.approx(3), "fail")


def test_latency_must_recover_too():
    script = lifted(steady_state=["p95 <= baseline * 2"])
    script.jobs(40, latency=1)
    script.verify()
    assert script.close().stages[0].recovery_time == pytest.approx(3.8)


@pytest.mark.parametrize("good_jobs", [0, 60])
def test_a_recovery_that_comes_late_or_never_fails(good_jobs):
    script = lifted(recover_within="10s")
    script.jobs(160, failing(3))
    script.verify(good_jobs)
    result = script.close()
    assert (result.findings[0].kind, result.measures["recovery"]) == ("no_recovery", "fail")


def test_a_recovery_time_that_was_never_seen_fails_in_words():
    script = lifted(expect=["recovery_time <= 2s"])
    script.verify(160, "failed")
    assert script.close().reason.startswith("recovery_time had no exact value, but was certainly beyond the limit")


def test_a_watch_that_was_cut_short_proves_nothing():
    script = lifted(recover_within="60s")
    script.jobs(160, "failed")
    assert script.close("stopped").verdict == "inconclusive"


def test_drillyards_own_outage_is_not_the_systems_failure_to_recover():
    script = lifted(recover_within="10s")
    script.jobs(10, "failed")
    script.restart(gap=30)
    script.verify()
    result = script.close()
    assert result.verdict == "inconclusive"
    assert "too little data to tell whether the system recovered" in result.reason


def probed(during, after=(0,) * 12, **fields):
    script = Script(shop(**PROBED), load="none", steady_state=["probe.queue.last == 0"], **fields)
    started = script.now
    script.samples([0] * 10)
    script.add(r.Baseline(started=started, ended=script.now))
    script.inject()
    script.samples(during)
    script.lift()
    script.samples(after)
    script.verify(0)
    return script.close()


def test_a_drill_without_load_is_judged_on_its_probes():
    result = probed([2, 9, 4], [3, 0, 1] + [0] * 12, expect=["probe.queue.max <= 10"])
    assert result.ok
    assert result.stages[0].recovery_time == pytest.approx(1.75)
    assert result.stages[0].metrics == {
        f"probe.queue.{name}": value for name, value in {"max": 9, "min": 2, "mean": 5, "last": 4, "delta": 4}.items()
    }


def test_a_probe_that_could_not_be_read_proves_a_failure_but_no_pass():
    result = probed([2, None, 4], expect=["probe.queue.max <= 10", "probe.queue.max <= 3", "probe.queue.last <= 4"])
    assert [check.outcome for check in result.checks] == ["inconclusive", "fail", "pass"]
    assert "could not be read 1 of" in result.warnings[0]
    assert probed([1], [None] * 200).verdict == "inconclusive"


def test_a_probe_can_stop_a_drill():
    script = Script(shop(**PROBED), stop_when=["probe.queue.mean > 5"])
    script.baseline()
    script.inject()
    script.samples([1, None, 3])
    assert breach(script) is None
    script.samples([50])
    assert "probe.queue.mean was 18" in breach(script)
