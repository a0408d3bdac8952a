"""What every checker must do. A new one is tested here as soon as it is in `CHECKERS`."""

import ast
import inspect
import sys
from dataclasses import replace

import pytest

from drillyard.judge.checkers import analysis
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.registry import CHECKERS
from drillyard.judge.checkers.statements import Doubt, Measured, Statement
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as r
from drillyard.records.result import Finding, by_harm
from support.scripts import JOB, SLOW, SOURCE, Script, failing, shop

TARGET = shop(effects={"charge": SOURCE}, steps=SOURCE, invariants={"balanced": {"file": "errors.jsonl"}})

every_checker = pytest.mark.parametrize("name", CHECKERS)


def sound():
    script = Script(TARGET, expect=["success_rate >= 90%"])
    script.baseline()
    script.stage()
    script.rows("effects", "charge", script.ids)
    script.rows("steps", "steps", [{"key": job, "step": "pay"} for job in script.ids])
    script.rows("invariants", "balanced", [])
    script.close()
    return script


def broken():
    """A run about which every checker has something to say."""
    stages = [{"name": name, "faults": [SLOW]} for name in ("first", "second", "third")]
    effects = {"charge": SOURCE, "email": {"calls": {"link": "bank"}}}
    script = Script(
        shop(
            **TARGET.model_dump(include={"steps", "invariants"}),
            effects=effects,
            job=JOB | {"answer": {"matches": "ok"}},
        ),
        stages=stages,
        expect=["success_rate >= 90%", "p99 <= 1s"],
        recover_within="2s",
        stop_when=["tenant.absent.p50 > 1h"],
    )
    script.add(r.Sample(at=script.now, probe="queue", value=None, error="refused"))
    script.add(r.Note(at=script.now, about="interruption", text="the worker was restarted"))
    script.add(r.Intercepted(at=script.now, by="proxy_variables"))
    said = {r.AROUND_REPLY: "the same"}
    script.baseline(values=said, latency=lambda place: 3 if place < 40 else 0.05, late=0.5)
    script.inject(hits=0)
    script.jobs(100, failing(2), values=said)
    for number, (job, fault) in enumerate([(0, None), *[(100, "truncated")] * 100]):
        use = r.ModelUse(model="m", streamed=False, has_text=True, fault=fault)
        call = r.Call(
            at=script.now, number=number, job=script.ids[job], match={}, write=False, outcome="accepted", use=use
        )
        script.add(r.Traffic(at=script.now, link="llm", requests=1, calls=[call]))
    script.lift()
    script.verify(150, "failed")
    script.inject(stage=1)
    script.jobs(10)
    script.lift("stop_condition", "p95 > 1s (p95 was 2 s over the last 5 s)")
    script.rows("effects", "charge", script.ids + script.ids[:1])
    for at, when, rows in ((1000, "start", 0), (1010, "baseline", 0), (script.now, "final", 5)):
        script.add(r.Census(at=at, effect="charge", when=when, rows=rows, unmatched=rows))
    script.add(r.FollowedUp(at=script.now, jobs={script.ids[101]: "unfinished"}))
    script.rows("steps", "steps", [], error="no such file")
    script.rows("invariants", "balanced", [{"id": 1}])
    script.close(problems=["rows were still being added"], leftovers=["bank is still paused"])
    return script


def said_by(name, history):
    return list(CHECKERS[name].check(Analysis(history)))


def crash(monkeypatch, name, *, at_the_end=False):
    checker = CHECKERS[name]

    def check(run):
        yield from checker.check(run) if at_the_end else ()
        raise ZeroDivisionError("planted")

    monkeypatch.setitem(CHECKERS, name, replace(checker, check=check))


@every_checker
def test_it_neither_accuses_nor_doubts_a_sound_system(name):
    assert [it for it in said_by(name, sound().history) if isinstance(it, Finding | Doubt)] == []


@every_checker
def test_it_makes_only_statements_that_a_result_can_hold(name):
    history = broken().history
    said = said_by(name, history)
    assert said
    assert all(isinstance(it, Statement) for it in said)
    assert {it.measure for it in said if isinstance(it, Measured)} == set(CHECKERS[name].measures)
    for doubt in (it for it in said if isinstance(it, Doubt) and it.stage is not None):
        assert f"stage {history.drill.stages[doubt.stage].name}" in doubt.text


@every_checker
def test_it_says_the_same_alone_as_after_all_the_others(name):
    shared = Analysis(broken().history)
    for checker in CHECKERS.values():
        list(checker.check(shared))
    assert list(CHECKERS[name].check(shared)) == said_by(name, broken().history)


@every_checker
def test_it_imports_no_other_checker(name):
    tree = ast.parse(inspect.getsource(sys.modules[CHECKERS[name].check.__module__]))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    imported = {it for node in imports for each in node.names for it in (node.module, f"{node.module}.{each.name}")}
    assert not imported & {checker.check.__module__ for checker in CHECKERS.values()}


@every_checker
def test_it_can_judge_a_run_at_any_point_and_finds_no_harm_in_a_sound_one(name):
    history = History()
    for record in sound().records:
        history.add(record)
        assert not any(isinstance(it, Finding) for it in said_by(name, history))


@every_checker
@pytest.mark.parametrize("at_the_end", [False, True])
def test_its_crash_is_a_doubt_that_names_it(name, at_the_end, monkeypatch):
    history = sound().history
    assert judge(history).verdict == "pass"
    crash(monkeypatch, name, at_the_end=at_the_end)
    result = judge(history)
    assert (result.verdict, result.exit_code, result.doubts) == ("inconclusive", 3, [result.reason])
    assert f"`{name}` checker crashed" in result.reason
    assert "ZeroDivisionError: planted" in result.reason
    assert all(result.measures[measure] == "inconclusive" for measure in CHECKERS[name].measures)


@every_checker
def test_its_crash_hides_no_finding(name, monkeypatch):
    history = broken().history
    before = judge(history).findings
    others = [it for other in CHECKERS if other != name for it in said_by(other, history) if isinstance(it, Finding)]
    crash(monkeypatch, name, at_the_end=True)
    assert judge(history).findings == before
    crash(monkeypatch, name)
    result = judge(history)
    assert (result.verdict, result.findings) == ("fail", by_harm(others))


@every_checker
def test_its_crash_is_reported_beside_an_unhealthy_baseline(name, monkeypatch):
    script = Script()
    script.baseline(100, failing(2))
    crash(monkeypatch, name, at_the_end=True)
    crashed, unhealthy = sorted(script.close(settled=False).doubts)
    assert "baseline was unhealthy" in unhealthy
    assert f"`{name}` checker crashed" in crashed


def test_doubts_about_stages_come_in_the_order_of_the_stages():
    doubts = judge(broken().history).doubts
    named = [name for doubt in doubts for name in ("first", "second", "third") if f"stage {name}" in doubt]
    assert named == ["first"] * 3 + ["second"] * 4 + ["third"]


@pytest.mark.parametrize(("shared", "times"), [("tallies", 1), ("recovery", 2), ("baseline_phase", 1)])
def test_what_checkers_share_is_computed_once_for_each_effect_attempt_or_run(shared, times, monkeypatch):
    history, compute, calls = broken().history, getattr(analysis, shared), []
    monkeypatch.setattr(analysis, shared, lambda *args: calls.append(args) or compute(*args))
    judge(history)
    assert len(calls) == times
