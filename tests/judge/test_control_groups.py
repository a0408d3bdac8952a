"""A check against the control group, while the machine's speed drifts."""

import numpy as np
import pytest

from drillyard.spec.control_groups import is_treated
from support.scripts import SLOW, Script


@pytest.mark.parametrize(
    ("drift", "slowing", "against_baseline", "against_control"),
    [(1, 1, "pass", "pass"), (1, 2, "fail", "fail"), (2, 1, "fail", "pass"), (0.5, 2, "pass", "fail")],
)
def test_drift_cancels_out(drift, slowing, against_baseline, against_control):
    stage = {"name": "s", "faults": [SLOW | {"delay": "1ms", "jobs": "50%"}]}
    script = Script(stages=[stage], expect=["p50 <= baseline * 1.4", "p50 <= control * 1.4"])
    times = np.random.default_rng(1).lognormal(np.log(0.02), 0.1, 400)
    times[200:] *= drift * np.where(is_treated(np.arange(200, 400), 0.5, 1), slowing, 1)
    script.baseline(200, latency=lambda place: times[place])
    script.stage(200, latency=lambda place: times[200 + place])
    result = script.close()
    assert [check.outcome for check in result.checks] == [against_baseline, against_control]
    assert result.stages[0].jobs == 100


@pytest.mark.parametrize("share", [0.1, 0.25, 0.5, 0.9])
def test_each_small_block_of_jobs_has_its_share_and_no_worker_gets_only_one_group(share):
    treated = is_treated(np.arange(2000), share, 7)
    assert set(treated.reshape(-1, 20).mean(axis=1)) == {share}
    assert all(0 < treated[worker::4].mean() < 1 for worker in range(4))
