"""A coordinator: the Temporal worker that asks the agents for each step of an order, and waits for them."""

import asyncio
import contextlib
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import timedelta

from nats.aio.msg import Msg
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from drillyard.targets.procurement.member import Member
from drillyard.targets.procurement.messages import Failure, Refused, Task, Transient
from drillyard.targets.procurement.orders import HandoffWorkflow, OrderWorkflow, Progress
from drillyard.targets.procurement.retries import backoff
from drillyard.targets.procurement.settings import Settings, address
from drillyard.targets.procurement.store import LAST_FENCE


async def run(settings: Settings, replica: int) -> None:
    me = Member(settings, "coordinator", replica)
    starting_over = await me.roll_call.join()
    client = await Client.connect("{}:{}".format(*address("temporal")))
    if starting_over:
        await _end_old_orders(client, settings.name)
    steps = Steps(me)
    worker = Worker(
        client,
        task_queue=settings.name,
        workflows=[OrderWorkflow, HandoffWorkflow],
        activities=[steps.plan, steps.fulfil, steps.give_up],
        max_concurrent_activities=500,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=settings.timings.hedge_after),
        max_heartbeat_throttle_interval=timedelta(seconds=settings.timings.heartbeat_timeout / 4),
    )
    async with me.connected(), worker:
        await me.bus.listen(steps.inbox, steps.hear)
        await me.roll_call.stay()


async def _end_old_orders(client: Client, task_queue: str) -> None:
    async for old in client.list_workflows(f"TaskQueue = '{task_queue}' AND ExecutionStatus = 'Running'"):
        try:
            await client.get_workflow_handle(old.id, run_id=old.run_id).terminate(reason="the mesh started over")
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise


class Steps:
    def __init__(self, me: Member) -> None:
        self._me, self._retrier = me, me.retrier()
        self.inbox = f"answer.{me.settings.name}.{me.name}"
        self._waiting: defaultdict[tuple[str, str], dict[str, asyncio.Future[Task]]] = defaultdict(dict)

    @activity.defn
    async def plan(self, task: Task) -> Task:
        async with self._attempt(task) as again:
            return await self._hedged("planner", replace(task, step="plan", repeated=again))

    @activity.defn
    async def fulfil(self, progress: Progress) -> Task:
        """Quotes, then the chain from pricing to purchase. The chain spends money, so it is never hedged."""
        async with self._attempt(progress.task) as again:
            if not again:
                await self._record_handoff(progress)
            quoted = await self._gather(progress.task)
            return await self._ask("pricing", replace(quoted, step="fulfil", repeated=again))

    @activity.defn
    async def give_up(self, progress: Progress) -> str:
        me, order = self._me, progress.task.order
        # To defer is to put the order, and whatever it has caused, before an operator.
        status = "deferred" if me.policies.compensation else "failed"
        if not await me.store.set_status(order, status, me.name, LAST_FENCE, progress.reason):
            status = await me.store.status(order)
        if progress.planned is None:
            # Left out, the handoffs that never ended would flatter the percentiles.
            await self._record_handoff(progress)
        return status

    async def hear(self, message: Msg) -> None:
        with contextlib.suppress(Refused):
            answer = Task.decode(message.data)
            copies = self._waiting.get((answer.order.ref, answer.step), {})
            # A success is as good from an earlier attempt. A failure concerns only the copy that met it.
            ids = [answer.id] if answer.error or answer.id in copies else list(copies)
            for waiting in (copies[copy] for copy in ids if copy in copies):
                if not waiting.done():
                    waiting.set_result(answer)

    async def _gather(self, task: Task) -> Task:
        """The barrier: it needs a quote from every supplier on the shortlist."""
        started = time.time()
        asked = [replace(task, step=f"quote {name}", suppliers=[name]) for name in task.suppliers]
        branches = [asyncio.create_task(self._hedged("retriever", branch)) for branch in asked]
        try:
            answers = await asyncio.gather(*branches)
        finally:
            for branch in branches:
                branch.cancel()
        await self._me.journal.record(task.order.ref, "gather", started)
        return replace(task, quotes=[quote for answer in answers for quote in answer.quotes])

    async def _record_handoff(self, progress: Progress) -> None:
        await self._me.journal.record(progress.task.order.ref, "handoff", progress.started, ended=progress.planned)

    async def _hedged(self, role: str, task: Task) -> Task:
        return await self._retrier.hedged(
            lambda copy: self._ask(role, replace(task, repeated=task.repeated or copy > 0))
        )

    async def _ask(self, role: str, task: Task) -> Task:
        me, key = self._me, (task.order.ref, task.step)
        copy = replace(task, id=uuid.uuid4().hex, reply_to=self.inbox, deadline=task.deadline - me.timings.hop_reserve)
        waiting = self._waiting[key][copy.id] = asyncio.Future[Task]()
        try:
            await me.bus.hand_over(role, copy)
            answer = await waiting
        except asyncio.CancelledError:
            if me.policies.hedging:
                await me.bus.tell(f"cancel.{me.settings.name}.{role}", copy.id.encode())
            raise
        finally:
            del self._waiting[key][copy.id]
            if not self._waiting[key]:
                del self._waiting[key]
        if answer.error:
            raise Transient(answer.error) if answer.retryable else Refused(answer.error)
        return replace(answer, deadline=task.deadline)

    @contextlib.asynccontextmanager
    async def _attempt(self, task: Task) -> AsyncIterator[bool]:
        """Bounds one attempt at a step and tells Temporal how it failed. Yields whether it is a retry."""
        me, attempt = self._me, activity.info().attempt
        if attempt > 1:
            me.roll_call.say("retries")
        heartbeat = asyncio.create_task(self._beat())
        try:
            allowed = self._retrier.allowance(me.timings.step_timeout, task.deadline)
            async with asyncio.timeout(min(allowed, me.timings.step_timeout)):
                yield attempt > 1
        except (Failure, TimeoutError) as failure:
            pause = backoff(me.timings.backoff, attempt) if me.policies.retry_budget else 0.01
            too_late = me.policies.shrinking_deadlines and time.time() + pause + me.timings.backoff >= task.deadline
            raise ApplicationError(
                str(failure) or f"{activity.info().activity_type} timed out",
                non_retryable=too_late or isinstance(failure, Refused),
                next_retry_delay=timedelta(seconds=pause),
            ) from None
        finally:
            heartbeat.cancel()

    async def _beat(self) -> None:
        while self._me.policies.heartbeats:
            await asyncio.sleep(self._me.timings.heartbeat_timeout / 4)
            activity.heartbeat()
