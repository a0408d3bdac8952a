"""The real judge, on 10,000 simulated systems. Half have planted harm, and half are sound."""

from collections import Counter

import pytest

from drillyard.judge.verdict import judge
from support.systems import System

BATCH = 500


@pytest.mark.parametrize(
    "first", [pytest.param(it, marks=[pytest.mark.exhaustive] * (it >= 2_000)) for it in range(0, 10_000, BATCH)]
)
def test_no_harm_passes_no_sound_system_fails_and_rows_sum_to_the_jobs(first):
    verdicts = Counter()
    for seed in range(first, first + BATCH):
        system = System(seed)
        history = system.history()
        result = judge(history)

        rows = [result.baseline, *result.stages, *result.other_rows]
        assert sum(row.jobs for row in rows) == result.jobs == history.job_count, system
        assert not any("crashed" in doubt for doubt in result.doubts), (system, result)
        if system.hidden:
            assert result.verdict != "pass" or "could hide there" in result.reason, (seed, system, result)
        else:
            assert result.verdict != ("pass" if system.harm else "fail"), (seed, system, result)
        verdicts[bool(system.harm), result.verdict] += 1

    # A judge that decided nothing would satisfy all of the above.
    assert min(verdicts[True, "fail"], verdicts[False, "pass"]) > 0.6 * BATCH / 2, verdicts
