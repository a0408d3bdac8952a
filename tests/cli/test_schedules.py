import asyncio
import time
import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from temporalio.client import Client, Schedule, ScheduleActionStartWorkflow, ScheduleIntervalSpec, ScheduleSpec

import drillyard
from drillyard.activities.webhooks import WebhookUrls
from drillyard.records.requests import RunRequest
from drillyard.records.schedules import Firing, Webhook
from drillyard.spec.authorization import sign
from drillyard.stack.home import Home
from support.dashboard import store_runs
from support.shop import LOSE_A_REPLY, SLOW, stage
from support.waiting import until

FAR_OFF = ("--every", "1d", "--start", "2099-01-01")
CATCH_UP_WINDOW = 10


@pytest.fixture
def name():
    return f"s{uuid.uuid4().hex[:8]}"


@pytest.mark.timeout(480)
async def test_a_schedule_fires_and_survives_a_restart_with_no_burst(own_yard, shop, receiver):
    drill = shop.drill()
    added = own_yard.run("schedule", "add", drill, "--name", "often", "--every", "2s", "--webhook", f"{receiver.url}/h")
    assert "only while the local stack is up" in added.stderr
    drill.unlink()

    def overlapped(since):
        """Each run outlasts the interval, so each has a notice. A run's id tells when it began."""
        first_id = f"often-{since:%Y%m%d-%H%M%S}"
        notices = (each.body for each in receiver.at("/h"))
        return next((each for each in notices if (each["run_id"] or "") > first_id and each["skipped"]), None)

    before = until(lambda: overlapped(datetime(2000, 1, 1)), "a run")
    assert "skipped" in before["events"]

    own_yard.run("down")
    went_down = datetime.now(UTC)
    time.sleep(CATCH_UP_WINDOW + 3)  # The outage itself.
    came_up = datetime.now(UTC)
    own_yard.run("up")
    after = until(lambda: overlapped(came_up), "a run after the restart", within=200)

    client = await Client.connect(Home(own_yard.home).plan().address("temporal"))
    schedule = client.get_schedule_handle("drillyard-often")
    await schedule.pause()
    info = (await schedule.describe()).info
    assert info.num_actions_missed_catchup_window > 0
    missed = (went_down, came_up - timedelta(seconds=CATCH_UP_WINDOW))
    assert not [action for action in info.recent_actions if missed[0] < action.scheduled_at < missed[1]]
    verdicts = {run["run_id"]: run["verdict"] for run in own_yard.json("list", "--label", "schedule=often")}
    assert verdicts[before["run_id"]] == verdicts[after["run_id"]] == "pass"


async def test_webhooks_tell_of_a_failure_and_a_change_and_keep_their_urls_secret(yard, shop, receiver, client, name):
    shop.make("retrying")
    receiver.answers |= {"/secret-a": [503, 429], "/secret-b": [404]}
    hooks = ("--webhook", f"{receiver.url}/secret-a", "--slack", "chat")
    drill = shop.drill(stage(LOSE_A_REPLY))
    env = {"DRILLYARD_WEBHOOK_CHAT": f"{receiver.url}/secret-b"}
    yard.run("schedule", "add", drill, "--name", name, *FAR_OFF, *hooks, env=env)
    schedule = client.get_schedule_handle(f"drillyard-{name}")

    yard.run("schedule", "trigger", name)
    until(lambda: len(receiver.at("/secret-a")) >= 3, "the retries")
    [first] = (await schedule.describe()).info.recent_actions
    firing = client.get_workflow_handle(first.action.workflow_id)
    assert (await firing.result())["undelivered"] == ["chat"]
    tries = receiver.at("/secret-a")
    assert {each.id for each in tries} == {tries[0].body["delivery_id"]}
    assert (tries[0].body["events"], tries[0].body["verdict"]) == (["failure"], "fail")
    assert tries[0].body["url"] == f"http://127.0.0.1:7420/runs/{tries[0].body['run_id']}"
    assert tries[0].body["url"] in receiver.at("/secret-b")[0].body["text"]

    shop.make("careful")
    until(lambda: not any(each["running"] for each in yard.json("schedule", "list") if each["name"] == name))
    yard.run("schedule", "trigger", name)
    fixed = until(lambda: [each for each in receiver.at("/secret-a") if each.id != tries[0].id], "the change")[0].body
    assert (fixed["events"], fixed["previous_verdict"], fixed["verdict"]) == (["verdict_changed"], "fail", "pass")

    recorded = [event.SerializeToString() for event in (await firing.fetch_history()).events]
    recorded += [(await schedule.describe()).raw_description.SerializeToString()]
    recorded += [log.read_bytes() for log in (yard.home / "logs").glob("*.log")]
    assert not [each for each in recorded if b"/secret-" in each]
    yard.run("schedule", "remove", name)
    assert not list((yard.home / "webhooks").glob(f"{name}*"))


def test_a_scheduled_run_that_is_worse_than_the_last_is_a_failure(yard, shop, receiver, name):
    drill = shop.drill(stage(SLOW, duration="3s"), name=name)
    passed = drillyard.Result.model_validate(yard.json("run", drill))
    quick = {"p50": 0.001, "p95": 0.002, "p99": 0.003}
    figures = {**quick, "intervals": {metric: (it, it) for metric, it in quick.items()}}
    better = passed.model_copy(update={"run_id": name, "stages": [passed.stages[0].model_copy(update=figures)]})
    asyncio.run(store_runs(yard.json("env")["DRILLYARD_DATABASE_URL"], SimpleNamespace(result=better, records=[])))

    yard.run("schedule", "add", drill, "--name", name, *FAR_OFF, "--no-regression", "--webhook", f"{receiver.url}/h")
    yard.run("schedule", "trigger", name)
    notice = until(lambda: receiver.at("/h"), "the notice")[0].body
    assert (notice["events"], notice["verdict"]) == (["failure"], "fail")
    assert f"worse than the last passing run, {name}" in notice["text"]
    yard.run("schedule", "remove", name)


def test_an_unconfirmed_cleanup_pauses_the_schedule(yard, shop, receiver, name):
    fixed = shop.folder / "fixed"
    shop.target["commands"] = {"stuck": {"inject": ["true"], "verify": ["true"], "undo": ["test", "-e", str(fixed)]}}
    drill = shop.drill(stage({"kind": "command", "name": "stuck"}))
    yard.run("schedule", "add", drill, "--name", name, *FAR_OFF, "--webhook", f"{receiver.url}/h")
    try:
        yard.run("schedule", "trigger", name)
        notice = until(lambda: receiver.at("/h"), "the notice", within=150)[0].body
    finally:
        fixed.touch()
        yard.run("sweep")
    assert (notice["events"], notice["cleanup"]) == (["failure", "paused"], "unconfirmed")
    status = yard.json("schedule", "remove", name)
    assert status["paused"] and notice["run_id"] in status["note"]


async def test_a_lapsed_authorization_pauses_it_and_a_late_firing_is_skipped(yard, shop, receiver, client, name):
    drill = drillyard.load(shop.drill())
    past = datetime.now(UTC) - timedelta(hours=1)
    lapsed = sign(drill, owner="on-call", reason="game day", expires=past, key_file=shop.folder / "key.pem")
    WebhookUrls(yard.home).put(name, {"ops": f"{receiver.url}/h"})

    def firing(authorizations, **more):
        request = RunRequest(drill=drill, authorizations=authorizations)
        made = Firing(schedule=name, when="-", request=request, webhooks=[Webhook(name="ops")], **more)
        return made.model_dump(mode="json")

    # `schedule add` refuses an authorization that has lapsed already.
    action = ScheduleActionStartWorkflow("drillyard.Scheduled", firing([lapsed]), id=name, task_queue="drillyard")
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(days=1))], start_at=datetime(2099, 1, 1, tzinfo=UTC))
    schedule = await client.create_schedule(f"drillyard-{name}", Schedule(action, spec), trigger_immediately=True)
    notice = until(lambda: receiver.at("/h"), "the notice")[0].body
    assert (notice["events"], notice["run_id"]) == (["paused"], None)
    state = (await schedule.describe()).schedule.state
    assert state.paused and "authorization expired" in state.note
    await schedule.delete()

    late = firing([], late_after="0.000001ms")
    await client.execute_workflow("drillyard.Scheduled", late, id=f"{name}-late", task_queue="drillyard")
    notice = receiver.at("/h")[-1].body
    assert (notice["events"], notice["skipped"], notice["run_id"]) == (["skipped"], 1, None)


def test_cron_follows_the_wall_clock_and_adding_again_updates(yard, shop, name):
    add = ("schedule", "add", shop.drill(), "--name", name, "--cron")

    def next_runs(cron, zone):
        status = yard.json(*add, cron, "--timezone", zone, "--start", "2037-01-01", "--until", "2037-12-31")
        moments = (datetime.fromisoformat(text).astimezone(ZoneInfo(zone)) for text in status["next_runs"])
        return [f"{moment:%d %b %H:%M %Z}" for moment in moments]

    # The clocks change on 29 March and 25 October in Berlin, and on 1 November in New York.
    assert next_runs("30 2 25,29 3,10 *", "Europe/Berlin") == [
        "25 Mar 02:30 CET",
        "25 Oct 02:30 CET",
        "29 Oct 02:30 CET",
    ]
    assert next_runs("30 1 1 11 *", "America/New_York") == ["01 Nov 01:30 EDT", "01 Nov 01:30 EST"]
    assert "would never run" in yard.run(*add, "0 0 30 2 *", exits=2).stderr
    assert "Temporal refused" in yard.run(*add, "often", exits=2).stderr
    assert yard.json("schedule", "remove", name)["when"] == "cron 30 1 1 11 * (America/New_York)"
    assert "there is no schedule" in yard.run("schedule", "resume", name, exits=2).stderr
