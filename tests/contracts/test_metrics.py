"""What every metric must do. A new one is tested here as soon as it is described in `drillyard.spec.metrics`."""

from typing import get_args

import pytest
from pydantic import ValidationError

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.metrics.base import WindowMeter
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.metrics.registry import METERS, measure, meter
from drillyard.judge.metrics.summary import NAMES_IN
from drillyard.records import evidence as r
from drillyard.records.result import StageResult
from drillyard.spec.checks import OPERATORS, parse_check
from drillyard.spec.metric_validation import metric_problems
from drillyard.spec.metrics import METRICS, Metric, Scope
from support.scripts import JOB, SOURCE, Script, drill, failing, shop

NAMES = {"jobs": "", "touched": "", "tenant": "acme", "probe": "queue", "step": "pay", "link": "bank"}
LIMITS = {"share": "100%", "seconds": "1h", "number": "1000", "dollars": "$10"}
ZERO = {"share": "0%", "seconds": "0s", "number": "0", "dollars": "$0"}
TARGET = shop(
    job={**JOB, "mix": [{"tenant": "acme"}], "answer": {"matches": "paid"}},
    probes={"queue": {"command": ["depth"]}},
    steps=SOURCE,
    effects={"charge": SOURCE},
)
ALL = [Metric(kind.scope, NAMES[kind.scope], kind.statistic) for kind in METRICS.values()]

every_metric = pytest.mark.parametrize("metric", ALL, ids=str)


def always_true(metric):
    return f"{metric} <= {LIMITS[metric.unit]}"


def always_false(metric):
    return f"{metric} < {ZERO[metric.unit]}"


def with_data(**fields):
    """A run that has something to measure for every scope. Gives the script, the stage's jobs and the result."""
    script = Script(TARGET, confidence="none", **fields)

    def load(count, *args, **how):
        start = script.now
        ids = script.jobs(count, *args, mix=0, values=lambda place: {r.ANSWER_IS: "right"}, **how)
        seen = [r.Sighting(at=start + n / 10, job=job, on="POST /", deadline=60) for n, job in enumerate(ids)]
        use = r.ModelUse(model="m", streamed=False, input_tokens=9, output_tokens=1, dollars=0.1)
        calls = [r.Call(at=it.at, number=id(it.job), job=it.job, match={}, write=False, use=use) for it in seen]
        script.add(r.Traffic(at=script.now, link="bank", requests=count, sightings=seen, calls=calls))
        script.add(*(r.Sample(at=start + n / 2 + 0.1, probe="queue", value=start % 100 + n) for n in range(count // 5)))
        return ids

    started = script.now
    load(50)
    script.add(r.Baseline(started=started, ended=script.now))
    script.inject()
    ids = load(100, failing(10, "timeout"))
    hits = [r.Hit(at=script.now - 1, on="POST /", job=job) for job in ids[:20]]
    script.add(r.Hits(at=script.now, fault=0, count=20, first=0, hits=hits, **script.at))
    script.lift()
    load(110)
    script.verify(0)
    script.rows("effects", "charge", script.ids)
    script.rows("steps", "steps", [{"key": job, "step": "pay", "started": 1.0, "ended": 2.0} for job in script.ids])
    return script, ids, script.close()


def without_data(**fields):
    script = Script(TARGET, **fields)
    script.baseline(0)
    script.inject()
    script.now += 10
    script.lift()
    script.verify(0)
    return script, script.close()


def accepted(**fields):
    try:
        drill(**fields)
    except ValidationError:
        return False
    return True


def test_every_described_metric_is_implemented_and_no_other():
    assert METERS.keys() == METRICS.keys()
    assert set(NAMES_IN) == set(get_args(Scope)) == {kind.scope for kind in METRICS.values()}


@every_metric
def test_its_description_and_implementation_agree(metric):
    kind = metric.kind
    assert isinstance(meter(metric), WindowMeter) or not kind.shows_recovery
    assert kind.own_field == (str(metric) in StageResult.model_fields)
    assert kind.live or not kind.shows_recovery
    assert kind.needs_load or not kind.of_job_outcomes
    assert not kind.sampled or (kind.unit == "share") != (kind.quantile is not None)


@every_metric
def test_it_parses_in_its_own_unit_only(metric):
    assert parse_check(always_true(metric)).metric == metric
    for unit in LIMITS.keys() - {metric.unit}:
        with pytest.raises(ValueError, match="is not a"):
            parse_check(f"{metric} <= {LIMITS[unit]}")


@every_metric
def test_a_drill_may_use_it_where_its_description_says(metric):
    kind, check = metric.kind, [always_true(metric)]
    assert accepted(expect=check)
    assert accepted(stop_when=check) == accepted(steady_state=check) == kind.live
    assert accepted(expect=[f"{metric} <= baseline"]) != kind.after_stage
    assert accepted(expect=check, load="none", steady_state=["probe.queue.max < 1"]) != kind.needs_load


@every_metric
def test_a_target_must_have_what_it_names(metric):
    assert list(metric_problems(metric, TARGET, replayed=False)) == []
    assert bool(list(metric_problems(metric, shop(links={}), replayed=False))) == bool(
        metric.name or metric.kind.needs_effects or metric.kind.needs_answer
    )


@every_metric
def test_it_is_measured_and_the_result_states_it(metric):
    _, ids, result = with_data(expect=[always_true(metric), always_false(metric)])
    held, broken = result.checks
    [stage], [finding] = result.stages, result.findings
    # Jobs that timed out may have taken any time, so a high percentile is only known from below.
    assert held.outcome != "fail"
    assert broken.outcome == "fail"
    assert broken.value == (getattr(stage, str(metric)) if metric.kind.own_field else stage.metrics[str(metric)])
    assert broken.value is not None
    assert set(finding.jobs) <= set(ids)
    assert finding.jobs or not metric.kind.of_job_outcomes


@every_metric
def test_it_has_confidence_bounds_only_if_it_is_described_as_sampled(metric):
    [stage] = Analysis(with_data()[0].history).stages
    assert (measure(stage.last.phase, metric, 0.95).effective is not None) == metric.kind.sampled


@pytest.mark.parametrize("metric", [metric for metric in ALL if metric.kind.shows_recovery], ids=str)
def test_it_shows_recovery_only_where_it_holds(metric):
    assert with_data(steady_state=[always_true(metric)])[2].stages[0].recovery_time == 0
    assert with_data(steady_state=[always_false(metric)])[2].stages[0].recovery_time is None
    assert without_data(steady_state=[always_true(metric)])[1].stages[0].recovery_time is None


@every_metric
@pytest.mark.parametrize("confidence", ["95%", "none"])
def test_with_no_data_it_is_unknown_and_never_a_pass(metric, confidence):
    checks = [f"{metric} {op} {LIMITS[metric.unit]}" for op in OPERATORS]
    script, result = without_data(expect=checks, confidence=confidence)
    assert [(check.outcome, check.value) for check in result.checks] == [("inconclusive", None)] * len(checks)
    assert all(check.note for check in result.checks)
    assert result.verdict == "inconclusive"
    assert not len(meter(metric).offenders(Phase(script.history, 0, script.now, script.history.jobs), metric, 0.0))
