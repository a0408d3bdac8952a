"""An agent: it takes tasks for its roles from the bus, and hands each on."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import replace

from nats.aio.msg import Msg

from drillyard.targets.procurement import roles
from drillyard.targets.procurement.member import Member
from drillyard.targets.procurement.messages import Failure, Refused, Task, Transient
from drillyard.targets.procurement.purchasing import Purchase
from drillyard.targets.procurement.settings import Settings

# A planner holds one conversation at a time. The other roles mostly wait for others.
_SLOTS = {"planner": 1, "retriever": 8, "pricing": 4, "reviewer": 4, "approver": 4, "purchaser": 4, "supervisor": 4}
_WORK = {
    "planner": roles.plan,
    "retriever": roles.retrieve,
    "pricing": roles.price,
    "reviewer": roles.review,
    "approver": roles.approve,
    "supervisor": roles.book,
}


async def run(settings: Settings, process: str, replica: int) -> None:
    me = Member(settings, process, replica)
    await me.roll_call.join()
    async with me.connected() as background:
        for role in settings.roles_of(process):
            desk = Desk(me, role)
            await me.bus.listen(f"cancel.{settings.name}.{role}", desk.cancel)
            background.create_task(desk.serve())
        await me.roll_call.stay()


class Desk:
    """One role of an agent."""

    def __init__(self, me: Member, role: str) -> None:
        self._me, self._role = me, role
        self._slots = asyncio.Semaphore(_SLOTS[role])
        self._working: dict[str, asyncio.Task[bool]] = {}
        self._cancelled: deque[str] = deque(maxlen=1000)

    async def serve(self) -> None:
        messages = self._me.bus.tasks(self._role)
        async with asyncio.TaskGroup() as handlers:
            while await self._slots.acquire():
                if self._role == "purchaser" and self._me.policies.fencing:
                    # One that cannot claim an order leaves the orders to those that can.
                    await self._me.store.until_reachable()
                handlers.create_task(self._handle(await anext(messages)))

    async def cancel(self, message: Msg) -> None:
        task_id = message.data.decode()
        self._cancelled.append(task_id)
        if work := self._working.get(task_id):
            work.cancel()

    async def _handle(self, message: Msg) -> None:
        me = self._me
        if not me.policies.resume_work:
            await me.bus.tell(message.reply, b"+ACK")
            await self._work_on(message)
            return
        lease = asyncio.create_task(self._keep_lease(message))
        try:
            # A task that is not acknowledged comes again when its lease has run out.
            if await self._work_on(message):
                await me.journal.flush()
                await me.bus.tell(message.reply, b"+ACK")
        finally:
            lease.cancel()

    async def _keep_lease(self, message: Msg) -> None:
        while True:
            await asyncio.sleep(self._me.timings.lease / 3)
            await self._me.bus.tell(message.reply, b"+WPI")

    async def _work_on(self, message: Msg) -> bool:
        """Frees the slot, and says whether the task is dealt with."""
        try:
            task, delivery = Task.decode(message.data), message.metadata
            if task.id in self._cancelled:
                return True
            task = replace(task, repeated=task.repeated or delivery.num_delivered > 1)
            # A later handoff outranks an earlier one, and a redelivery the delivery before it.
            fence = delivery.sequence.stream * 1000 + min(delivery.num_delivered, 999)
            work = self._working[task.id] = asyncio.create_task(self._answer(task, fence))
            await asyncio.wait([work])
            self._working.pop(task.id, None)
            return work.cancelled() or work.result()
        except Refused as refusal:
            logging.warning("dropped: %s", refusal)
            return True
        finally:
            self._slots.release()

    async def _answer(self, task: Task, fence: int) -> bool:
        try:
            await self._perform(task, fence)
        except Failure as failure:
            logging.warning("%s: %s", task.order.ref, failure)
            if self._role == "supervisor":
                return False
            failed = replace(task, error=f"{self._me.name}: {failure}", retryable=isinstance(failure, Transient))
            await self._me.bus.tell(task.reply_to, failed.encode())
        return True

    async def _perform(self, task: Task, fence: int) -> None:
        me = self._me
        # A payment is booked however late the news comes.
        bounded = me.policies.shrinking_deadlines and self._role != "supervisor"
        left = task.deadline - time.time() if bounded else None
        if left is not None and left <= 0:
            raise Transient("the deadline passed in the queue")
        try:
            async with asyncio.timeout(left):
                purchasing = self._role == "purchaser"
                then = await (Purchase(me, task, fence).run() if purchasing else _WORK[self._role](me, task))
        except TimeoutError as error:
            raise Transient("the deadline passed") from error
        if then and then.role:
            deadline = task.deadline - me.timings.hop_reserve
            await me.bus.hand_over(then.role, replace(then.task, deadline=deadline))
        elif then:
            await me.bus.tell(task.reply_to, then.task.encode())
