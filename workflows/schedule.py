"""One firing of a schedule: run the drill, pause the schedule if it must not go on, and notify its webhooks."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ChildWorkflowError

with workflow.unsafe.imports_passed_through():
    from drillyard.activities import schedules, webhooks
    from drillyard.records.requests import NO_REGRESSION
    from drillyard.records.result import Result
    from drillyard.records.schedules import Delivery, Event, Fired, Firing, Notice, Pause, Webhook
    from drillyard.workflows.gate import run_child
    from drillyard.workflows.options import start_step

_DELIVERY_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_attempts=5)


@workflow.defn(name="drillyard.Scheduled", failure_exception_types=[Exception])
class ScheduledWorkflow:
    @workflow.init
    def __init__(self, firing: Firing) -> None:
        self._firing = firing
        self._previous: Fired = workflow.get_last_completion_result(Fired) or Fired()
        self._verdict = self._previous.verdict
        self._events: list[tuple[Event, str]] = []
        self._skipped = 0

    @workflow.run
    async def run(self, firing: Firing) -> Fired:
        result = await self._drill() if await self._may_run() else None
        skipped = await start_step(schedules.count_skipped, firing.schedule, "count skipped runs")
        if (count := skipped - self._previous.skipped) > 0:
            self._skip(count, "an earlier run had not finished, or Temporal was down at the scheduled time")
        undelivered = await self._notify(result) if self._events else ()
        return Fired(verdict=self._verdict, skipped=skipped, undelivered=undelivered)

    async def _may_run(self) -> bool:
        now = workflow.now()
        if expired := [each for each in self._firing.request.authorizations if each.expires <= now]:
            await self._pause(f"its authorization expired at {expired[0].expires.isoformat(timespec='seconds')}")
            return False
        waited = (now - workflow.info().workflow_start_time).total_seconds()
        if waited > self._firing.late_after:
            self._skip(1, f"no worker picked it up until {waited:.0f} s after its scheduled time")
            return False
        return True

    async def _drill(self) -> Result | None:
        run_id = f"{self._firing.schedule}-{workflow.now():%Y%m%d-%H%M%S}-{workflow.uuid4().hex[:4]}"
        result: Result | None
        try:
            result = await run_child(self._firing.request, run_id)
        except ChildWorkflowError:
            result = await start_step(schedules.stored_result, run_id, "wait for the terminated run's cleanup")
        gated = NO_REGRESSION.items() <= self._firing.request.labels.items()
        if gated and result and result.ok and workflow.patched("no-regression"):
            result = await start_step(schedules.stored_result, run_id, "compare with the last passing run")
        if result:
            self._note_result(result)
        if result is None or result.cleanup == "unconfirmed":
            await self._pause(
                f"the cleanup of run {run_id} is unconfirmed, so a fault may still be in place. "
                "Check the system before you resume the schedule"
            )
        return result

    def _note_result(self, result: Result) -> None:
        if result.verdict == "refused":
            self._skip(1, result.reason)
            return
        if not result.ok:
            self._events.append(("failure", f"run {result.run_id} did not pass ({result.verdict}): {result.reason}"))
        if self._verdict and self._verdict != result.verdict:
            self._events.append(("verdict_changed", f"the verdict changed from {self._verdict} to {result.verdict}"))
        self._verdict = result.verdict

    def _skip(self, count: int, why: str) -> None:
        self._skipped += count
        self._events.append(("skipped", f"{'a run was' if count == 1 else f'{count} runs were'} skipped: {why}"))

    async def _pause(self, why: str) -> None:
        await start_step(schedules.pause_schedule, Pause(schedule=self._firing.schedule, note=why), "pause")
        self._events.append(("paused", f"the schedule paused itself: {why}"))

    async def _notify(self, result: Result | None) -> tuple[str, ...]:
        """Returns the names of the webhooks that could not be reached."""
        firing = self._firing
        notice = Notice(
            delivery_id=str(workflow.uuid4()),
            events=list(dict.fromkeys(event for event, _ in self._events)),
            text=f"Drillyard schedule {firing.schedule}: {'; '.join(text for _, text in self._events)}",
            at=workflow.now(),
            schedule=firing.schedule,
            drill=firing.request.name,
            run_id=result.run_id if result else None,
            verdict=result.verdict if result else None,
            previous_verdict=self._previous.verdict,
            cleanup=result.cleanup if result else None,
            skipped=self._skipped,
        )
        reached = await asyncio.gather(*(_deliver(webhook, notice) for webhook in firing.webhooks))
        return tuple(webhook.name for webhook, delivered in zip(firing.webhooks, reached, strict=True) if not delivered)


async def _deliver(webhook: Webhook, notice: Notice) -> bool:
    try:
        await workflow.execute_activity(
            webhooks.deliver,
            Delivery(webhook=webhook, notice=notice),
            start_to_close_timeout=timedelta(seconds=2 * webhooks.TIMEOUT_SECONDS),
            retry_policy=_DELIVERY_RETRIES,
            summary=f"notify webhook {webhook.name}",
        )
    except ActivityError:
        return False
    return True
