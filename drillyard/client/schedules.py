"""The `schedule` commands, on Temporal Schedules."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleHandle,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from drillyard.activities.webhooks import WebhookUrls
from drillyard.cli.views.outputs import show_json
from drillyard.client.session import Session, session
from drillyard.client.submissions import Order, with_targets
from drillyard.client.timetable import Recipient, Timetable, check_name
from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.records.schedules import PREFIX, Firing
from drillyard.spec.model import Model
from drillyard.spec.policy import standing_objections, unauthorized
from drillyard.system.terminal import say, show
from drillyard.workflows.options import TASK_TIMEOUT

_WORKFLOW = "drillyard.Scheduled"
# Ten seconds is the least that Temporal allows. Its default is a year, which would replay an outage.
_POLICY = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(seconds=10))
_NEXT_RUNS = 5
_LISTED_WITHIN = 10.0


class ScheduleStatus(Model):
    name: str
    drill: str
    target: str
    when: str
    timezone: str
    until: AwareDatetime | None
    jitter: float | None
    paused: bool
    note: str
    running: bool
    fired: int
    skipped: int
    next_runs: list[AwareDatetime]
    webhooks: list[str]

    def lines(self) -> list[str]:
        def local(moment: datetime) -> str:
            return f"{moment.astimezone(ZoneInfo(self.timezone)):%a %Y-%m-%d %H:%M:%S %Z}"

        lines = [f"{self.name}: {self.drill} on {self.target}, {self.when}"]
        lines[0] += f", until {local(self.until)}" if self.until else ""
        lines.append(f"  fired {self.fired}, skipped {self.skipped}" + (", running now" if self.running else ""))
        if self.webhooks:
            lines.append(f"  webhooks: {', '.join(self.webhooks)}")
        if self.paused:
            return [*lines, f"  PAUSED: {self.note}", f"  `drillyard schedule resume {self.name}` resumes it."]
        return lines + ([f"  next: {local(moment)}" for moment in self.next_runs] or ["  no runs remain"])


@contextmanager
def _translated(name: str = "") -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise Invalid(f"there is no schedule {name}: `drillyard schedule list` shows them") from None
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Invalid(f"Temporal refused schedule {name}: {error.message}") from None
        raise Unavailable(f"Temporal cannot be used: {error.message}") from None


@asynccontextmanager
async def _session(name: str = "", *, keep: bool = False) -> AsyncIterator[Session]:
    async with session(keep=keep, say=say) as place:
        with _translated(name):
            yield place
        if place.stack and (keep or place.stack.home.plan().keep):
            say("Schedules fire only while the local stack is up. It stays up until `drillyard down` or a reboot.")
        elif place.stack:
            say("No schedule will fire: the local stack is not kept up. `drillyard up` keeps it up.")


async def _status(place: Session, handle: ScheduleHandle) -> ScheduleStatus:
    description = await handle.describe()
    schedule, info = description.schedule, description.info
    if not isinstance(schedule.action, ScheduleActionStartWorkflow) or schedule.action.workflow != _WORKFLOW:
        raise Invalid(f"Temporal's schedule {handle.id} is not one of Drillyard's")
    [firing] = await place.client.data_converter.decode(schedule.action.args, [Firing])
    return ScheduleStatus(
        name=firing.schedule,
        drill=firing.request.name,
        target=firing.request.heading("").target,
        when=firing.when,
        timezone=schedule.spec.time_zone_name or "UTC",
        until=schedule.spec.end_at,
        jitter=schedule.spec.jitter.total_seconds() if schedule.spec.jitter else None,
        paused=schedule.state.paused,
        note=(schedule.state.note or "") if schedule.state.paused else "",
        running=bool(info.running_actions),
        fired=info.num_actions,
        skipped=info.num_actions_skipped_overlap + info.num_actions_missed_catchup_window,
        next_runs=[] if schedule.state.paused else list(info.next_action_times[:_NEXT_RUNS]),
        webhooks=[webhook.name for webhook in firing.webhooks],
    )


def _show(status: ScheduleStatus, as_json: bool) -> None:
    if as_json:
        show_json(status)
    else:
        show(status.lines())


def _admitted(order: Order) -> Order:
    """Keeps only the authorizations that are needed, as any that lapses pauses the schedule.

    A target's `hours` are left to each run.
    """
    needed = []
    for drill, target in with_targets(order.subject):
        reasons = list(standing_objections(drill, target))
        if target.environment == "production":
            authorization = order.authorization_of(drill)
            reasons += unauthorized(drill, target, authorization, datetime.now(UTC))
            needed += [authorization] if authorization else []
        if reasons:
            raise Refused(f"drill {drill.name} may not run on target {target.name}: {'; '.join(reasons)}")
    return replace(order, authorizations=needed)


def _urls(place: Session, recipients: Sequence[Recipient]) -> dict[str, str]:
    """What the local worker must be given. A shared one has its own."""
    for each in recipients:
        if each.typed and not place.local:
            raise Invalid(
                "a webhook's URL is a secret, and is not sent to a shared service:"
                " set DRILLYARD_WEBHOOK_NAME on the workers, and give NAME here"
            )
        if place.local and each.url is None:
            raise Invalid(f"webhook {each.webhook.name} needs its URL in {each.webhook.variable}")
    return {each.webhook.name: each.url for each in recipients if each.url}


def add(name: str, order: Order, timetable: Timetable, recipients: Sequence[Recipient], as_json: bool) -> None:
    spec, order = timetable.spec(), _admitted(replace(order, labels={**order.labels, "schedule": check_name(name)}))
    webhooks = tuple(each.webhook for each in recipients)
    firing = Firing(schedule=name, when=str(timetable), request=order.request(), webhooks=webhooks)
    status = asyncio.run(_add(firing, spec, order, recipients))
    _show(status, as_json)
    if expiry := min((each.expires for each in order.authorizations), default=None):
        say(f"It pauses itself once its authorization expires, at {expiry.isoformat(timespec='seconds')}.")


async def _add(firing: Firing, spec: ScheduleSpec, order: Order, recipients: Sequence[Recipient]) -> ScheduleStatus:
    async with _session(firing.schedule, keep=True) as place:
        urls = _urls(place, recipients)
        await place.register(order.subject)
        handle = place.client.get_schedule_handle(PREFIX + firing.schedule)
        action = ScheduleActionStartWorkflow(
            _WORKFLOW, firing, id=handle.id, task_queue=place.settings.task_queue, task_timeout=TASK_TIMEOUT
        )
        former = await _put(place, handle, Schedule(action, spec, _POLICY))
        status = await _status(place, handle)
        if not (status.next_runs or status.paused or status.fired):
            await (handle.update(lambda _: ScheduleUpdate(former)) if former else handle.delete())
            raise Invalid(f"schedule {firing.schedule} would never fire: check --cron, --start and --until")
        if place.stack:
            WebhookUrls(place.stack.home.root).put(firing.schedule, urls)
        # Temporal's listing lags, and a script may list at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTED_WITHIN):
                while handle.id not in await _ids(place):
                    await asyncio.sleep(0.1)
        return status


async def _put(place: Session, handle: ScheduleHandle, schedule: Schedule) -> Schedule | None:
    """Gives the schedule that this one replaces. One that was paused stays so."""
    try:
        await place.client.create_schedule(handle.id, schedule)
    except ScheduleAlreadyRunningError:
        await _status(place, handle)
        former = (await handle.describe()).schedule
        await handle.update(lambda now: ScheduleUpdate(replace(schedule, state=now.description.schedule.state)))
        return former
    return None


async def _ids(place: Session) -> list[str]:
    return sorted([each.id async for each in await place.client.list_schedules() if each.id.startswith(PREFIX)])


def list_schedules(as_json: bool) -> None:
    statuses = asyncio.run(_statuses())
    if as_json:
        show_json(statuses)
    elif statuses:
        show(line for status in statuses for line in status.lines())
    else:
        say("No schedules.")


async def _statuses() -> list[ScheduleStatus]:
    async with _session() as place:
        statuses = []
        for each in await _ids(place):
            # Removed a moment ago, or a team's own with a like name.
            with suppress(Invalid), _translated():
                statuses.append(await _status(place, place.client.get_schedule_handle(each)))
        return statuses


Change = Literal["pause", "resume", "trigger", "remove"]


def change(name: str, what: Change, as_json: bool) -> None:
    status = asyncio.run(_change(check_name(name), what))
    if what == "remove" and not as_json:
        show([f"Removed {name}. Its runs and their evidence are kept."])
    else:
        _show(status, as_json)


async def _change(name: str, what: Change) -> ScheduleStatus:
    async with _session(name, keep=what in ("resume", "trigger")) as place:
        handle = place.client.get_schedule_handle(PREFIX + name)
        before = await _status(place, handle)
        match what:
            case "pause":
                await handle.pause(note="by `drillyard schedule pause`")
            case "resume":
                await handle.unpause()
            case "trigger":
                if before.running:
                    raise Refused(f"schedule {name} has a run going, and its runs never overlap")
                await handle.trigger()
                say(f"Triggered. `drillyard list --label schedule={name}` shows its runs.")
            case "remove":
                await handle.delete()
                if place.stack:
                    WebhookUrls(place.stack.home.root).put(name, {})
                return before.model_copy(update={"next_runs": []})
        return await _status(place, handle)
