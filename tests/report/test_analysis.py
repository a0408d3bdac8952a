import pytest

from drillyard.errors import Invalid
from drillyard.judge.comparison import compare
from drillyard.records import evidence
from drillyard.report import changes
from drillyard.report.content.states import MAX_STATES, state_map
from drillyard.report.story import job_story
from drillyard.report.timeline import MAX_BINS, timeline
from drillyard.report.trend import trends
from support import made


def edited(run, kind, change):
    return made.of(
        [record.model_copy(update=change(record)) if record.kind == kind else record for record in run.records]
    )


def story_of(run, job):
    return [(event.kind, event.text) for event in job_story(run.history, job).events]


def test_a_duplicates_story_is_in_order():
    assert story_of(made.run("fail", steps=False), made.TWICE) == [
        ("sent", "job sent, and the system accepted it"),
        ("request", "request on link bank: POST /charge"),
        ("effect", "effect charge happened"),
        ("hit", "fault hit: drop_reply on link bank (POST /charge)"),
        ("retry", "retried on link bank: POST /charge"),
        ("repeat", "effect charge happened again (2 times so far)"),
        ("end", "job succeeded"),
    ]


def test_effects_with_no_time_come_last_and_claim_none():
    run = edited(made.run("fail", steps=False), "rows", lambda rows: {"columns": {"key": rows.columns["key"]}})
    events = job_story(run.history, made.TWICE).events
    assert [event.kind for event in events] == ["sent", "request", "hit", "retry", "end", "effect", "repeat"]
    assert [event.after for event in events[-2:]] == [None, None]


def test_a_lost_jobs_story_says_where_it_stuck():
    assert story_of(made.run("fail"), made.LOST)[-3:] == [
        ("missing", "step charge started and never finished"),
        ("end", "job timed out: it had not finished by its deadline"),
        ("missing", "effect charge is not in its ledger"),
    ]


def test_a_kill_is_in_the_story_of_each_job_in_flight():
    run = made.run("fail", steps=False)
    drill = run.history.drill.model_dump(mode="json")
    drill["stages"][0]["faults"] = [{"kind": "kill", "process": "worker"}]
    run = edited(run, "opened", lambda _: {"drill": made.Drill.model_validate(drill)})
    run = edited(run, "hits", lambda _: {"hits": [evidence.Hit(at=made.START + 15.5, on="worker")]})
    assert ("hit", "fault hit while this job was running: kill of process worker") in story_of(run, made.LOST)
    assert "hit" not in dict(story_of(run, made.TWICE))


def test_a_long_story_is_abridged_around_what_matters():
    chatter = [evidence.Sighting(at=made.START + 12.1 + n / 1000, job=made.TWICE, on=f"GET /{n}") for n in range(500)]
    run = edited(made.run("fail", steps=False), "traffic", lambda seen: {"sightings": seen.sightings + chatter})
    kinds = [event.kind for event in job_story(run.history, made.TWICE).abridged().events]
    assert kinds == ["sent", "effect", "hit", "retry", "repeat", "end", "gap"]


def test_an_unknown_job_is_an_error_that_shows_a_real_id():
    with pytest.raises(Invalid, match="has no job nope: this run's job ids look like dy-1-0"):
        job_story(made.run("pass").history, "nope")


def test_the_state_map_accounts_for_every_job():
    found = state_map(made.run("fail").history)
    assert [(state.name, state.jobs, [(it.text, it.jobs) for it in state.endings]) for state in found.states] == [
        ("sent", 250, [("failed", 1)]),
        ("reserve", 249, []),
        ("charge", 249, [("stuck: timed out", 1)]),
        ("confirm", 248, [("ok", 248)]),
    ]
    assert [(it.source, it.target, it.jobs) for it in found.transitions] == [(0, 1, 249), (1, 2, 249), (2, 3, 248)]


def test_without_steps_the_map_is_drawn_from_effects():
    found = state_map(made.run("fail", steps=False).history)
    assert [(it.name, it.jobs, it.repeated) for it in found.states] == [
        ("sent", 250, 0),
        ("accepted", 249, 0),
        ("effect charge", 248, 1),
    ]


def test_the_map_is_bounded_where_each_job_has_steps_of_its_own():
    def rename(rows):
        return {"columns": {**rows.columns, "step": rows.columns["key"]}} if rows.section == "steps" else {}

    found = state_map(edited(made.run("pass"), "rows", rename).history)
    assert len(found.states) == MAX_STATES + 1
    assert sum(ending.jobs for state in found.states for ending in state.endings) == 250


def test_the_timeline_is_bounded_and_keeps_a_single_spike():
    def spike(outcomes):
        ended, outcome = list(outcomes.ended), list(outcomes.outcome)
        ended[777], outcome[999] = made.START + 0.777 + 1.9, "failed"
        return {"ended": ended, "outcome": outcome}

    run = edited(made.run("pass", steps=False, rate=1000), "outcomes", spike)
    jobs = timeline(run.history, run.result).jobs
    assert len(jobs.ok) <= MAX_BINS
    assert jobs.slowest[int(0.777 / jobs.width)] == pytest.approx(1.9)
    assert max(jobs.median) < 0.3
    assert (sum(jobs.ok), sum(jobs.failed), sum(jobs.unknown)) == (24_999, 1, 0)


def test_each_attempt_is_a_phase_of_the_timeline():
    run = made.run("interrupted")
    found = timeline(run.history, run.result)
    assert [(it.name, it.start, it.end) for it in found.phases] == [
        ("baseline", 0, 10),
        ("lose-replies", 10, 13),
        ("lose-replies, attempt 2", 18, 28),
    ]
    assert [(mark.text, mark.at) for mark in found.stops + found.recoveries] == [("interrupted", 13), ("recovered", 28)]


def duplicate_streak(*endings):
    [trend] = trends([made.run(ending, run_id=f"r{day}", day=day).result for day, ending in enumerate(endings)])
    streak = next(streak for streak in trend.streaks if streak.finding == "duplicate charge")
    assert str(streak) in trend.lines()
    points = (streak.last_absent, streak.since, streak.gone_since)
    return *(point and point.run_id for point in points), streak.runs


def test_a_trend_says_since_when():
    assert duplicate_streak("fail", "pass", "pass", "fail", "fail") == ("r2", "r3", None, 2)
    assert duplicate_streak("fail", "fail", "pass", "pass") == (None, "r0", "r2", 2)


def test_a_run_that_proves_nothing_does_not_end_a_streak():
    assert duplicate_streak("pass", "fail", "inconclusive", "stopped", "fail") == ("r0", "r1", None, 2)


def test_a_comparison_shows_intervals_and_what_was_fixed():
    before, after = made.run("fail").result, made.run("pass", run_id="r2", delay=0).result
    lines = changes.lines(compare(before, after), before, after)
    row = next(line for line in lines if line.split()[:2] == ["lose-replies", "p50"])
    assert row.count(" ms to ") == 2
    assert row.endswith("better")
    assert lines[lines.index("Fixed since the first run:") + 1] == f"  - {before.findings[0].text}"
    assert not any("WARNING" in line for line in lines)


def test_a_comparison_warns_of_another_load():
    before, after = made.run("pass").result, made.run("pass", run_id="r2", rate=20).result
    assert "WARNING: these runs are not comparable:" in changes.lines(compare(before, after), before, after)
