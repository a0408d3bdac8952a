"""Which drills an exploration chooses, against scripted systems and the real judge."""

from dataclasses import dataclass, field

import pytest

from drillyard.explore.matrix import Matrix
from drillyard.explore.members import Member
from drillyard.records import evidence as r
from drillyard.spec import policy
from drillyard.spec.faults import Match
from support.scripts import SOURCE, Script, drill, shop

CALLS = ["GET /price", "POST /charges", "GET /price", "POST /audit"]
LOST_REPLY = "lost reply to POST /charges on bank"


@dataclass
class Job:
    """What one job does under its faults."""

    charges: int = 1
    calls: list = field(default_factory=lambda: CALLS)
    hit: bool = True
    outcome: str = "ok"
    seconds: float = 0.02


def is_lost_charge(faults):
    return any(it.kind == "drop_reply" and it.match.path == "/charges" for it in faults)


def retrying(faults, crowd):
    return Job(charges=2, calls=[*CALLS[:2], *CALLS[1:]]) if is_lost_charge(faults) else Job()


def perform(chosen, target, number, system, interrupt=False):
    script = Script(target, f"run.{number}", **chosen.model_dump(mode="json", exclude={"target"}))
    rows, load = [], chosen.load

    def send(faults):
        job = system([fault for _, fault in faults], load.concurrency or 1)
        at, [job_id] = script.now, script.jobs(1, job.outcome, job.seconds)
        rows.extend([job_id] * job.charges)
        for place, call in enumerate(job.calls):
            method, path = call.split()
            fields = {"match": Match(method=method, path=path), "write": method == "POST", "process": "api"}
            made = r.Call(
                at=at + place / 1000, number=script.index * 100 + place, job=job_id, outcome="accepted", **fields
            )
            script.add(r.Traffic(at=at, link="bank", requests=1, calls=[made]))
        for index, _ in faults if job.hit else ():
            hits = [r.Hit(at=at, on="a call", job=job_id)]
            script.add(r.Hits(at=at, fault=index, count=1, first=0, hits=hits, **script.at))

    started = script.now
    for _ in range(load.in_baseline):
        send([])
    script.add(r.Baseline(started=started, ended=script.now, cpu_seconds=0.01))
    for stage in chosen.stages:
        script.inject(hits=0)
        for job in range(1, (load.jobs // 2 if interrupt else load.jobs) + 1):
            send([(index, fault) for index, fault in enumerate(stage.faults) if fault.only_job in (job, None)])
        script.lift("interrupted" if interrupt else "completed")
        script.verify(0)
    script.rows("effects", "charge", rows)
    return Member(script.close()), script.history


def explore(system, budget=600, limits=None, interrupted=(), replicas=1, **load):
    target = shop(
        effects={"charge": SOURCE}, processes={"api": {"command": ["api"], "replicas": replicas}}, limits=limits or {}
    )
    load = {"jobs": 2, "rate": "10000/s", "deadline": "10m", **load}
    matrix, chosen = Matrix(drill(load=load, stages=[], exploring={"role": "watch"}), target), []
    while step := matrix.next(budget):
        assert not list(policy.standing_objections(step, target))
        chosen.append(step)
        member, history = perform(step, target, len(chosen), system, len(chosen) in interrupted)
        matrix.take(member, history)
        budget -= member.took + 1
    return matrix.conclude(), chosen


def outcomes(conclusion, wanted):
    return [case.case for case in conclusion.coverage if case.outcome == wanted]


def test_every_call_has_its_cases_and_the_write_of_an_effect_comes_first():
    conclusion, chosen = explore(lambda *_: Job())
    held = outcomes(conclusion, "held")
    assert (len(held), held[0], conclusion.findings, conclusion.doubts) == (
        len(conclusion.coverage),
        LOST_REPLY,
        [],
        [],
    )
    assert {"error at GET /price on bank", "error at GET /price on bank (call 2)"} < set(held)
    assert f"{LOST_REPLY}, then error at POST /audit on bank" in held
    assert chosen[1].load.deadline == 30


def test_kills_of_a_single_replica_run_one_at_a_time_and_apart_from_the_rest():
    for each in explore(lambda *_: Job())[1][1:]:
        kills = {fault.ends_a_process for fault in each.stages[0].faults}
        assert kills == {each.load.one_at_a_time}


def test_harm_with_one_cause_is_one_finding_confirmed_with_the_fewest_faults():
    conclusion, chosen = explore(retrying)
    [finding] = conclusion.findings
    confirming = chosen[int(finding.run_id.partition(".")[2]) - 1]
    assert (finding.stage, len(confirming.stages[0].faults), confirming.load.jobs) == (LOST_REPLY, 1, 1)
    assert "every reply lost to POST /charges on bank" in outcomes(conclusion, "failed")
    assert [each.exploring.role for each in chosen].count("confirm") == 1


def test_a_call_that_appears_only_after_a_fault_gets_cases():
    def compensating(faults, crowd):
        failed = any(fault.kind == "error" and fault.match.path == "/audit" for fault in faults)
        return Job(calls=[*CALLS, "POST /refunds"]) if failed else Job()

    assert "error at POST /audit on bank, then lost reply to POST /refunds on bank" in outcomes(
        explore(compensating)[0], "held"
    )


def test_what_no_rerun_reproduces_is_a_doubt_and_no_finding():
    once = iter([2])
    conclusion, _ = explore(lambda faults, _: Job(next(once, 1) if is_lost_charge(faults) else 1))
    assert (conclusion.findings, len(outcomes(conclusion, "suspected"))) == ([], 1)
    assert "did not happen again when the case was run alone" in conclusion.doubts[0]


def test_overload_is_no_finding_and_eases_the_load():
    conclusion, chosen = explore(lambda faults, crowd: Job(charges=2, seconds=3) if crowd > 8 else Job())
    assert (conclusion.findings, conclusion.doubts, "overload" in conclusion.warnings[0]) == ([], [], True)
    assert (chosen[1].load.concurrency, chosen[-1].load.concurrency or 1) == (16, 8)


def test_cases_that_hit_nothing_or_did_not_fit_are_not_covered():
    missed, _ = explore(lambda faults, _: Job(hit=not any(fault.kind == "kill" for fault in faults)))
    assert (len(outcomes(missed, "not_covered")), missed.doubts) == (4, [])
    assert "raise --budget" in explore(lambda *_: Job(), budget=8)[0].doubts[0]


@pytest.mark.parametrize("most", [1, 9, 20])
def test_max_jobs_caps_the_whole_exploration(most):
    conclusion, chosen = explore(retrying, max_jobs=most)
    assert sum(each.load.in_baseline + each.load.jobs * len(each.stages) for each in chosen) <= most
    assert "raise --max-jobs" in conclusion.doubts[-1]


def test_an_interrupted_round_keeps_the_cases_that_had_ended():
    conclusion, _ = explore(lambda *_: Job(), interrupted=[2])
    first_round = [case for case in conclusion.coverage if case.run_id == "run.2"]
    whole = [case for case in explore(lambda *_: Job())[0].coverage if case.run_id == "run.2"]
    assert (conclusion.doubts, 0 < len(first_round) < len(whole)) == ([], True)


def test_the_targets_limits_shape_every_drill():
    conclusion, _ = explore(retrying, limits={"fault_duration": "20s", "share": "25%"})
    assert len(conclusion.findings) == 1
    assert {case.partition(" after")[0] for case in outcomes(conclusion, "not_covered")} == {"long silence"}


@pytest.mark.parametrize(("job", "why"), [(Job(charges=2), "with no fault"), (Job(calls=[]), "no call of a job")])
def test_nothing_is_tried_on_a_system_that_cannot_be_learned(job, why):
    conclusion, chosen = explore(lambda *_: job)
    assert ({each.exploring.role for each in chosen}, why in conclusion.doubts[0]) == ({"watch"}, True)


def test_each_of_several_writes_of_one_operation_gets_cases():
    conclusion, _ = explore(lambda *_: Job(calls=["POST /charges"] * 5))
    assert f"{LOST_REPLY} (call 5)" in outcomes(conclusion, "held")


def test_a_write_that_no_fault_can_hit_keeps_the_exploration_from_passing():
    conclusion, _ = explore(lambda faults, _: Job(hit=not any("/charges" in it.model_dump_json() for it in faults)))
    assert "no fault could be made to hit POST /charges on bank" in conclusion.doubts[0]


def test_harm_that_only_several_kills_at_once_do_is_no_finding():
    def system(faults, crowd):
        return Job(charges=2 if crowd > 1 and any(fault.kind == "kill" for fault in faults) else 1)

    conclusion, chosen = explore(system, replicas=7)
    assert (conclusion.findings, conclusion.doubts) == ([], [])
    assert [each.exploring.role for each in chosen].count("confirm") == 1
