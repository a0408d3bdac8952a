"""A drill in flight survives an upgrade only if today's workflows replay what earlier ones recorded."""

import base64
import json
from pathlib import Path
from unittest import mock

import pytest
from pydantic import TypeAdapter
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from drillyard.workflows import DrillyardPlugin
from support import release_interface as interface
from support.release_gate import GateWorkflow
from support.releases import changes, every_release, read

HISTORIES = sorted(Path(__file__).with_name("histories").glob("*.json*"))
every_history = pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.name.partition(".json")[0])


async def replay(recorded):
    history = WorkflowHistory.from_json(recorded["id"], {"events": recorded["events"]})
    # Without debug mode, a busy machine is taken for a deadlock.
    return await Replayer(workflows=[GateWorkflow], plugins=[DrillyardPlugin()], debug_mode=True).replay_workflow(
        history
    )


def events(recorded, kind):
    """The attributes of each event of one kind, by its id."""
    key = f"{kind}EventAttributes"
    return {event["eventId"]: event[key] for event in recorded["events"] if key in event}


def workflow_name(recorded):
    return events(recorded, "workflowExecutionStarted")["1"]["workflowType"]["name"]


def payloads(recorded):
    """Each payload that is Drillyard's: whose it is, its type today, whether it is a result, and its JSON."""
    workflows, activities = interface.registered()
    found = []

    def add(definition, container, is_result):
        for payload in (container or {}).get("payloads", ()) if definition else ():
            if "data" in payload:
                shape = definition.ret_type if is_result else definition.arg_types[0]
                found.append((definition.name, shape, is_result, base64.b64decode(payload["data"])))

    own, started = workflows.get(workflow_name(recorded)), events(recorded, "workflowExecutionStarted")["1"]
    add(own, started["input"], False)
    add(own, started.get("lastCompletionResult"), True)
    for event in events(recorded, "workflowExecutionCompleted").values():
        add(own, event.get("result"), True)
    for event in events(recorded, "startChildWorkflowExecutionInitiated").values():
        add(workflows[event["workflowType"]["name"]], event["input"], False)
    scheduled = events(recorded, "activityTaskScheduled")
    for event in scheduled.values():
        add(activities[event["activityType"]["name"]], event["input"], False)
    for event in events(recorded, "activityTaskCompleted").values():
        add(activities[scheduled[event["scheduledEventId"]]["activityType"]["name"]], event.get("result"), True)
    return found


@every_history
async def test_a_recorded_history_replays(path):
    recorded = read(path)
    upserts = events(recorded, "upsertWorkflowSearchAttributes").values()

    # A replay does not compare the keys of search attributes.
    with mock.patch.object(workflow, "upsert_search_attributes", wraps=workflow.upsert_search_attributes) as upsert:
        assert (await replay(recorded)).replay_failure is None

    keys = {update.key.name for call in upsert.call_args_list for update in call.args[0]}
    assert keys >= {key for each in upserts for key in each["searchAttributes"]["indexedFields"] if "Drillyard" in key}


async def test_a_history_with_other_steps_does_not():
    [first, *_] = [path for path in HISTORIES if "two-stages" in path.name]

    with pytest.raises(workflow.NondeterminismError):
        await replay(json.loads(first.read_text().replace("drillyard.roll_back", "drillyard.something_else")))


@every_history
def test_recorded_payloads_parse_and_are_written_back_the_same(path):
    """An older worker on the same queue refuses a new key, except in a run's result."""
    found = payloads(read(path))

    assert found
    for name, shape, is_result, data in found:
        adapter, old = TypeAdapter(shape), json.loads(data)
        new = json.loads(adapter.dump_json(adapter.validate_json(data)))
        assert changes(old, new, additions=is_result and isinstance(old, dict) and "status" in old, at=name) == []


def test_every_workflow_and_activity_is_in_a_history():
    workflows, activities = interface.registered()
    histories = [read(path) for path in HISTORIES]
    scheduled = [event for each in histories for event in events(each, "activityTaskScheduled").values()]

    assert {workflow_name(each) for each in histories} == {*workflows, "Gate"}
    assert {event["activityType"]["name"] for event in scheduled} == set(activities)


@every_release
def test_temporal_knows_everything_by_the_same_names(release):
    assert changes(read(release / "names.json")["temporal"], interface.temporal_names(), additions=True) == []
