"""The search for a breaking point, against a scripted system and the real judge."""

import pytest

from drillyard.errors import Invalid
from drillyard.explore.levels import Levels, at_level
from drillyard.explore.members import Member
from drillyard.records.exploration import Search
from support.scripts import SLOW, SOURCE, Script, drill, shop


def perform(chosen, number, latency):
    script = Script(
        shop(effects={"charge": SOURCE}), f"run.{number}", **chosen.model_dump(mode="json", exclude={"target"})
    )
    script.baseline(20)
    script.inject()
    script.jobs(20, latency=latency)
    script.lift()
    script.verify(22)
    script.rows("effects", "charge", script.ids)
    return Member(script.close())


def outcomes(conclusion, wanted):
    return [case.case for case in conclusion.coverage if case.outcome == wanted]


def search(latency, budget=600):
    levels = Levels(drill(window="1s", expect=["p50 <= 400ms"]), Search(setting="delay", mild=0.05, harsh=2))
    delays = []
    while step := levels.next(budget):
        delays.append(step.stages[0].faults[0].delay)
        member = perform(step, len(delays), latency(delays[-1]))
        levels.take(member, None)
        budget -= member.took
    return levels.conclude(), delays


def test_a_search_closes_in_on_the_breaking_point_and_confirms_it():
    conclusion, delays = search(lambda delay: delay + 0.02)
    assert conclusion.summary == "the drill passed with delay 320 ms, and failed with delay 400 ms"
    assert (delays[-1], delays.count(0.4), conclusion.findings[0].run_id) == (0.4, 2, f"run.{len(delays)}")


def test_a_search_keeps_time_for_its_rerun():
    conclusion, delays = search(lambda delay: delay, budget=27)
    assert (conclusion.summary, delays) == (
        "the drill passed with delay 320 ms, and failed with delay 2 s",
        [2, 0.05, 0.32, 2],
    )


def test_a_search_says_when_the_breaking_point_is_outside_its_range():
    assert search(lambda delay: 0.1)[0].summary == "the drill passed with delay 2 s, the harshest level in the range"
    assert (
        search(lambda delay: 1)[0].summary == "the drill passed at no level that was tried, and failed with delay 50 ms"
    )


def test_levels_that_decide_nothing_are_neither_held_nor_failed():
    conclusion, _ = search(lambda delay: (lambda place: 0.3 + place % 2 / 5) if 0.2 < delay < 0.7 else delay)
    assert conclusion.summary == "the drill passed with delay 200 ms, and failed with delay 800 ms"
    assert "delay 320 ms" in outcomes(conclusion, "not_covered")


def test_a_setting_that_no_fault_has_is_refused():
    with pytest.raises(Invalid, match="cannot vary count: no fault"):
        at_level(drill(), "count", 2)


def test_a_level_that_the_drill_cannot_have_is_named():
    with pytest.raises(Invalid, match=r"cannot have delay 1ms: .*jitter: cannot be more than `delay`$"):
        at_level(drill(stages=[{"name": "slow", "faults": [{**SLOW, "jitter": "50ms"}]}]), "delay", 0.001)
