"""Which drills an exploration chooses, against scripted systems and the real judge."""

import pytest

from drillyard.errors import Invalid
from drillyard.explore.levels import Levels, at_level
from drillyard.explore.matrix import Matrix
from drillyard.explore.members import Member
from drillyard.records import evidence as r
from drillyard.records.exploration import Search
from drillyard.spec.faults import Match
from support.scripts import SLOW, SOURCE, Script, drill, shop

PROCESSES = {"api": {"command": ["api"]}}
WRITES = [
    r.Write(match=Match(method="POST", path=path), count=100, processes=["api"]) for path in ("/audit", "/charges")
]
LOST_REPLY = "lost reply to POST /charges on bank"
SILENCE = "silence after POST /audit on bank"


def perform(chosen, target, number, charges, latency=0.02, hits=lambda name: 1, writes=WRITES, cut=None):
    """`charges` gives, for a stage's name, how often the first job of that stage is charged."""
    script = Script(target, f"run.{number}", **chosen.model_dump(mode="json", exclude={"target"}))
    script.add(r.Traffic(at=script.now, link="bank", requests=0, writes=writes))
    script.baseline(20)
    times = {}
    for index, stage in enumerate(chosen.stages):
        script.inject(index, hits=hits(stage.name))
        times[script.jobs(20, latency=latency)[0]] = charges(stage.name)
        script.lift("interrupted" if stage.name == cut else "completed")
        script.verify(12)
    script.rows("effects", "charge", [job for job in script.ids for _ in range(times.get(job, 1))])
    return Member(script.close()), script.history


def explore(charges, budget=600, limits=None, **how):
    target = shop(effects={"charge": SOURCE}, processes=PROCESSES, limits=limits or {})
    matrix, chosen = Matrix(drill(window="1s"), target), []
    while step := matrix.next(budget):
        chosen.append(step)
        member, history = perform(step, target, len(chosen), charges, **how)
        matrix.take(member, history if matrix.needs_history(member) else None)
        budget -= member.took
    return matrix.conclude(), chosen


def outcomes(conclusion, wanted):
    return [case.case for case in conclusion.coverage if case.outcome == wanted]


def test_every_case_is_tried_and_the_write_of_an_effect_comes_first():
    conclusion, chosen = explore(lambda name: 1)
    assert (conclusion.summary, conclusion.findings, conclusion.doubts) == (
        "tried 11 of 11 fault cases, and none caused harm",
        [],
        [],
    )
    assert [stage.name for stage in chosen[1].stages[:2]] == [LOST_REPLY, "crash of api after POST /charges on bank"]


def test_a_finding_is_traced_to_its_case_and_confirmed_alone():
    lost = "crash of api before POST /audit on bank"
    conclusion, chosen = explore(lambda name: {LOST_REPLY: 2, lost: 0}.get(name, 1))
    assert outcomes(conclusion, "failed") == [LOST_REPLY, lost]
    assert (len(outcomes(conclusion, "held")), conclusion.doubts) == (9, [])
    for finding in conclusion.findings:
        confirming = chosen[int(finding.run_id.partition(".")[2]) - 1]
        assert [stage.name for stage in confirming.stages] == [finding.stage]


def test_a_silence_outlasts_the_deadline_and_takes_its_turn_apart_from_the_brief_cases():
    conclusion, chosen = explore(lambda name: int(name != SILENCE))
    [stage] = chosen[2].stages
    assert (stage.name, stage.faults[0].max_hits) == (SILENCE, None)
    assert stage.duration > chosen[2].load.deadline
    assert [(finding.kind, finding.stage) for finding in conclusion.findings] == [("omission", SILENCE)]


def test_what_no_rerun_reproduces_is_a_doubt_and_no_finding():
    once = iter([2])
    conclusion, _ = explore(lambda name: next(once, 1) if name == LOST_REPLY else 1)
    assert (conclusion.findings, outcomes(conclusion, "suspected")) == ([], [LOST_REPLY])
    assert "did not happen again when the case was run alone" in conclusion.doubts[0]


def test_cases_that_hit_nothing_or_did_not_fit_are_not_covered():
    missed, _ = explore(lambda name: 1, hits=lambda name: int(name != LOST_REPLY))
    assert (outcomes(missed, "not_covered"), missed.not_checked[0]) == (
        [LOST_REPLY],
        "1 of 11 cases: the fault hit nothing, so the case was not tested",
    )
    hurried, _ = explore(lambda name: 1, budget=25)
    assert outcomes(hurried, "held")
    assert outcomes(hurried, "not_covered")
    assert "no case was tried" in explore(lambda name: 1, budget=6)[0].doubts[0]


def test_a_case_that_never_ran_to_its_end_has_not_held():
    conclusion, _ = explore(lambda name: 1, cut=LOST_REPLY)
    assert (outcomes(conclusion, "not_covered"), len(outcomes(conclusion, "held"))) == ([LOST_REPLY], 10)
    assert "no attempt at it ran to the end" in conclusion.doubts[0]
    failed, _ = explore(lambda name: 2 if name == LOST_REPLY else 1, cut=LOST_REPLY)
    assert (outcomes(failed, "failed"), failed.doubts) == ([LOST_REPLY], [])


def test_the_targets_limits_shape_every_drill():
    conclusion, chosen = explore(lambda name: 1, limits={"fault_duration": "4s", "share": "50%"})
    assert (conclusion.summary, outcomes(conclusion, "not_covered")) == (
        "tried 10 of 11 fault cases, and none caused harm",
        [SILENCE],
    )
    assert {sum(stage.duration for stage in each.stages) for each in chosen[1:]} == {4}
    assert {getattr(stage.faults[0], "share", 0.5) for each in chosen[1:] for stage in each.stages} == {0.5}


@pytest.mark.parametrize(("how", "why"), [({"charges": lambda name: 2}, "with no fault"), ({"writes": []}, "no write")])
def test_nothing_is_tried_on_a_system_that_cannot_be_learned(how, why):
    conclusion, chosen = explore(**{"charges": lambda name: 1, **how})
    assert len(chosen) == 1
    assert why in conclusion.doubts[0]


def search(latency, budget=600):
    levels = Levels(drill(window="1s", expect=["p50 <= 400ms"]), Search(setting="delay", mild=0.05, harsh=2))
    delays = []
    while step := levels.next(budget):
        delays.append(step.stages[0].faults[0].delay)
        member, _ = perform(step, shop(effects={"charge": SOURCE}), len(delays), lambda name: 1, latency(delays[-1]))
        levels.take(member, None)
        budget -= member.took
    return levels.conclude(), delays


def test_a_search_closes_in_on_the_breaking_point_and_confirms_it():
    conclusion, delays = search(lambda delay: delay + 0.02)
    assert conclusion.summary == "the drill passed with delay 320 ms, and failed with delay 400 ms"
    assert (delays[-1], delays.count(0.4), conclusion.findings[0].run_id) == (0.4, 2, f"run.{len(delays)}")


def test_a_search_keeps_time_for_its_rerun():
    conclusion, delays = search(lambda delay: delay, budget=22)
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
