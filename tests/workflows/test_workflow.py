"""The workflow on a real Temporal, with stand-ins for its activities that let any length of time pass at once."""

import uuid

from temporalio import activity
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from drillyard.records.requests import RunRequest
from drillyard.records.result import Result
from drillyard.spec.drill import Drill
from drillyard.workflows.drill import DrillWorkflow
from drillyard.workflows.lifecycle import UndertakerWorkflow
from support.shop import SLOW, stage

SMOOTH = {
    "open_run": False,
    "take_baseline": True,
    "observe": "completed",
    "roll_back": True,
    "verify": "recovered",
    "close_run": Result(run_id="r", drill="d", status="finished"),
}
SILENT = ["claim_target", "send_load", "sample_target", "inject", "end_load", "settle"]


async def play(temporal, stages, **answers):
    """Gives the (stage, attempt) of each injection, and the history. An answer may be a function of the attempt."""
    injected = []

    def stand_in(name, answer):
        @activity.defn(name=f"drillyard.{name}")
        async def step(at):
            if name == "inject":
                injected.append((at["stage"], at["attempt"]))
            return answer(at["attempt"]) if callable(answer) else answer

        return step

    client, queue = await Client.connect(temporal.address, data_converter=pydantic_data_converter), uuid.uuid4().hex
    steps = [stand_in(name, answer) for name, answer in (dict.fromkeys(SILENT) | SMOOTH | answers).items()]
    request = RunRequest(drill=Drill.model_validate({"name": "d", "target": "shop", "stages": stages}))
    workflows, runner = [DrillWorkflow, UndertakerWorkflow], UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue=queue, workflows=workflows, activities=steps, workflow_runner=runner):
        handle = await client.start_workflow(DrillWorkflow.run, request, id=queue, task_queue=queue)
        await handle.result()
    return injected, await handle.fetch_history()


def stages(count, duration="1s"):
    return [stage(SLOW, name=f"s{number}", duration=duration) for number in range(count)]


async def test_a_day_of_stages_keeps_a_short_history(temporal):
    injected, history = await play(temporal, stages(96, "15m"))

    assert len(injected) == 96
    # A third of the bound, since a stage may take three attempts.
    assert len(history.events) < 10_000 / 3


async def test_a_stage_whose_jobs_were_lost_sight_of_runs_again(temporal):
    injected, _ = await play(temporal, stages(2), verify=lambda attempt: "lost_sight" if attempt == 1 else "recovered")

    assert injected == [(0, 1), (0, 2), (1, 1), (1, 2)]


async def test_attempts_are_bounded_and_no_later_stage_follows(temporal):
    injected, _ = await play(temporal, stages(2), observe="interrupted")

    assert injected == [(0, 1), (0, 2), (0, 3)]


async def test_nothing_is_injected_after_a_rollback_that_left_something(temporal):
    injected, _ = await play(temporal, stages(2), roll_back=False)

    assert injected == [(0, 1)]
