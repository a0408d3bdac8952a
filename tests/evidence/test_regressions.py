import uuid
from datetime import UTC, datetime

import pytest

from drillyard.client import queries, reports
from drillyard.evidence import regressions
from drillyard.evidence.store import Store
from drillyard.records.requests import NO_REGRESSION, Heading
from drillyard.records.result import FaultResult, Result, StageResult


@pytest.fixture
async def gated(postgres):
    """Stores a run that passed its own checks with this share of 1,000 jobs, and gives what the gate makes of it."""
    store, drill = await Store.connect(postgres.dsn), uuid.uuid4().hex

    async def run(success_rate, *, gate=True, setup=()):
        run_id, labels = uuid.uuid4().hex, NO_REGRESSION if gate else {}
        await store.begin(Heading(run_id, "drill", drill, "shop", "", labels))
        faults = [FaultResult(kind="latency", hits=9)]
        result = Result(
            run_id=run_id,
            drill=drill,
            target="shop",
            status="finished",
            verdict="pass",
            cleanup="confirmed",
            stages=[StageResult(name="slow", attempts=1, faults=faults, jobs=1000, success_rate=success_rate)],
            labels=labels,
            setup=dict(setup),
            started=datetime.now(UTC),
        )
        await store.finish(result)
        return await regressions.gate(store, result)

    run.store, run.drill = store, drill
    yield run
    await store.close()


async def test_a_regression_fails_also_when_it_is_tried_again(gated):
    good = await gated(0.99)
    assert good.ok and "no earlier run" in good.not_checked[0]
    for _ in range(2):
        worse = await gated(0.91)
        assert (worse.exit_code, worse.findings[0].kind) == (1, "regression")
        assert good.run_id in worse.reason
    assert (await gated(0.985)).ok


async def test_a_run_without_the_gate_sets_the_new_level(gated):
    await gated(0.99)
    accepted = await gated(0.91, gate=False)
    following = await gated(0.91)
    assert accepted.ok and following.ok
    assert accepted.run_id in following.reason


async def test_a_changed_drill_is_not_compared_and_says_so(gated):
    await gated(0.99, setup={"load": "5/s"})
    heavier = await gated(0.91, setup={"load": "500/s"})
    assert heavier.ok and "not comparable" in heavier.not_checked[0]


async def test_a_run_that_the_gate_failed_is_a_failure_in_the_list_and_the_trend(gated):
    good, worse = await gated(0.99), await gated(0.91)

    async def listed(verdict):
        found = await queries.list_runs(gated.store, queries.RunFilter(drill=gated.drill, verdict=verdict), 10)
        return [(each.run_id, each.verdict) for each in found]

    assert await listed(None) == [(worse.run_id, "fail"), (good.run_id, "pass")]
    assert (await listed("fail"), await listed("pass")) == ([(worse.run_id, "fail")], [(good.run_id, "pass")])
    [trend] = await reports.read_trends(gated.store, gated.drill, None, {}, 10)
    assert [point.verdict for point in trend.points] == ["pass", "fail"]
