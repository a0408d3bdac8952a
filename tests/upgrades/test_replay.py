"""A drill in flight survives an upgrade only if today's workflows replay what earlier ones recorded."""

import json
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from drillyard.workflows import DrillyardPlugin

HISTORIES = sorted(Path(__file__).with_name("histories").glob("*.json"))


async def replay(recorded):
    history = WorkflowHistory.from_json(recorded["id"], {"events": recorded["events"]})
    return await Replayer(workflows=[], plugins=[DrillyardPlugin()]).replay_workflow(history)


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    assert (await replay(json.loads(path.read_text()))).replay_failure is None


async def test_a_history_with_other_steps_does_not():
    [first, *_] = [path for path in HISTORIES if "two-stages" in path.name]

    with pytest.raises(workflow.NondeterminismError):
        await replay(json.loads(first.read_text().replace("drillyard.roll_back", "drillyard.something_else")))
