"""Recurring drills, kept as Temporal Schedules."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleHandle,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from drillyard.activities.webhooks import WebhookUrls
from drillyard.client.session import Session
from drillyard.client.submissions import Submission, refuse_if_any, with_targets
from drillyard.client.timetable import Recipient, Timetable, check_name
from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.records.schedules import PREFIX, Firing
from drillyard.spec.model import Model
from drillyard.spec.policy import standing_objections, unauthorized
from drillyard.spec.registry import Registry, schedule_owner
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


@contextmanager
def _translated(name: str = "") -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise Invalid(f"there is no schedule {name}: `drillyard schedule list` shows them") from None
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Invalid(f"Temporal refused schedule {name}: {error.message}") from None
        raise Unavailable(f"a request to Temporal failed: {error.message}") from None


async def _status(session: Session, handle: ScheduleHandle) -> ScheduleStatus:
    description = await handle.describe()
    schedule, info = description.schedule, description.info
    if not isinstance(schedule.action, ScheduleActionStartWorkflow) or schedule.action.workflow != _WORKFLOW:
        raise Invalid(f"Temporal's schedule {handle.id} was not created by Drillyard")
    [firing] = await session.client.data_converter.decode(schedule.action.args, [Firing])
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


def _admitted(submission: Submission) -> Submission:
    """Keeps only the authorizations that are needed, because any that expires pauses the schedule.

    A target's `hours` are left to each run.
    """
    needed = []
    for drill, target in with_targets(submission.subject):
        reasons = list(standing_objections(drill, target))
        if target.environment == "production":
            authorization = submission.authorization_of(drill)
            reasons += unauthorized(drill, target, authorization, datetime.now(UTC))
            needed += [authorization] if authorization else []
        refuse_if_any(drill, target, reasons)
    return replace(submission, authorizations=needed)


def _urls(session: Session, recipients: Sequence[Recipient]) -> dict[str, str]:
    """What the local worker must be given. A shared one has its own."""
    for each in recipients:
        if each.typed and not session.local:
            raise Invalid(
                "a webhook's URL is a secret, and Drillyard does not send it to a shared service. "
                "Put it in a variable on the workers, such as DRILLYARD_WEBHOOK_OPS, and give the name here: ops."
            )
        if session.local and each.url is None:
            raise Invalid(f"webhook {each.webhook.name} has no URL. Set the variable {each.webhook.variable} to it.")
    return {each.webhook.name: each.url for each in recipients if each.url}


@dataclass(frozen=True)
class NewSchedule:
    firing: Firing
    timetable: Timetable
    submission: Submission
    recipients: Sequence[Recipient]

    @property
    def authorized_until(self) -> datetime | None:
        return min((each.expires for each in self.submission.authorizations), default=None)


def prepare(name: str, submission: Submission, timetable: Timetable, recipients: Sequence[Recipient]) -> NewSchedule:
    """Raises for everything that can be refused without a server."""
    submission = _admitted(replace(submission, labels={**submission.labels, "schedule": check_name(name)}))
    webhooks = tuple(each.webhook for each in recipients)
    firing = Firing(schedule=name, when=timetable.description, request=submission.request(), webhooks=webhooks)
    return NewSchedule(firing, timetable, submission, recipients)


async def add(session: Session, new: NewSchedule) -> ScheduleStatus:
    """Replaces a schedule that has the same name."""
    firing = new.firing
    with _translated(firing.schedule):
        urls = _urls(session, new.recipients)
        # A schedule that is being replaced keeps its values until the new one is known to be good.
        exists = PREFIX + firing.schedule in await _ids(session)
        await session.register(new.submission.subject, None if exists else schedule_owner(firing.schedule))
        handle = session.client.get_schedule_handle(PREFIX + firing.schedule)
        action = ScheduleActionStartWorkflow(
            _WORKFLOW, firing, id=handle.id, task_queue=session.settings.task_queue, task_timeout=TASK_TIMEOUT
        )
        former = await _put(session, handle, Schedule(action, new.timetable.spec(), _POLICY))
        status = await _status(session, handle)
        if not (status.next_runs or status.paused or status.fired):
            await (handle.update(lambda _: ScheduleUpdate(former)) if former else handle.delete())
            raise Invalid(f"schedule {firing.schedule} would never run. Check --cron, --start and --until.")
        await session.register(new.submission.subject, schedule_owner(firing.schedule))
        if session.stack:
            WebhookUrls(session.stack.home.root).put(firing.schedule, urls)
        # Temporal's listing lags, and a script may list at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTED_WITHIN):
                while handle.id not in await _ids(session):
                    await asyncio.sleep(0.1)
        return status


async def _put(session: Session, handle: ScheduleHandle, schedule: Schedule) -> Schedule | None:
    """Gives the schedule that this one replaces. One that was paused stays so."""
    try:
        await session.client.create_schedule(handle.id, schedule)
    except ScheduleAlreadyRunningError:
        await _status(session, handle)
        former = (await handle.describe()).schedule
        await handle.update(lambda now: ScheduleUpdate(replace(schedule, state=now.description.schedule.state)))
        return former
    return None


async def _ids(session: Session) -> list[str]:
    return sorted([each.id async for each in await session.client.list_schedules() if each.id.startswith(PREFIX)])


async def list_schedules(session: Session) -> list[ScheduleStatus]:
    statuses = []
    with _translated():
        for each in await _ids(session):
            # Removed a moment ago, or a team's own with a similar name.
            with suppress(Invalid), _translated():
                statuses.append(await _status(session, session.client.get_schedule_handle(each)))
    return statuses


@asynccontextmanager
async def _existing(session: Session, name: str) -> AsyncIterator[tuple[ScheduleHandle, ScheduleStatus]]:
    """Reading the status first also makes sure that the schedule is one of Drillyard's."""
    with _translated(name):
        handle = session.client.get_schedule_handle(PREFIX + check_name(name))
        yield handle, await _status(session, handle)


async def pause(session: Session, name: str, note: str = "by `drillyard schedule pause`") -> ScheduleStatus:
    async with _existing(session, name) as (handle, _):
        await handle.pause(note=note)
        return await _status(session, handle)


async def resume(session: Session, name: str) -> ScheduleStatus:
    async with _existing(session, name) as (handle, _):
        await handle.unpause()
        return await _status(session, handle)


async def trigger(session: Session, name: str) -> ScheduleStatus:
    async with _existing(session, name) as (handle, before):
        if before.running:
            raise Refused(f"a run of schedule {name} is still in progress. Trigger it again when that run has ended.")
        await handle.trigger()
        return await _status(session, handle)


async def remove(session: Session, name: str) -> ScheduleStatus:
    async with _existing(session, name) as (handle, before):
        await handle.delete()
        if session.stack:
            WebhookUrls(session.stack.home.root).put(name, {})
            Registry(session.stack.home.registry).forget(schedule_owner(name))
        return before.model_copy(update={"next_runs": []})
