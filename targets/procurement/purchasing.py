"""The purchaser: the one role whose work cannot be done twice for free."""

import time
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from drillyard.targets.procurement.member import Member
from drillyard.targets.procurement.messages import Refused, Task, Transient, read_field
from drillyard.targets.procurement.roles import Next

_MOST_ROUNDS = 3


class _Superseded(Exception):
    """The order has a later owner, or is finished."""


class _Outdated(Exception):
    """The quote or the approval no longer holds. The argument is the role that can renew it."""


class Purchase:
    def __init__(self, me: Member, task: Task, fence: int) -> None:
        self._me, self._task, self._fence, self._ref = me, task, fence, task.order.ref

    async def run(self) -> Next | None:
        try:
            await self._set_status("purchasing")
            return await self._complete()
        except _Superseded:
            self._me.roll_call.say("stale_conflicts")
            status = await self._me.store.status(self._task.order)
            return Next(replace(self._task, state=status)) if status in ("paid", "compensated") else None

    async def _complete(self) -> Next:
        me, task = self._me, self._task
        try:
            await self._checkpoint("claim", time.time(), {"fence": self._fence})
            amount = await self._buy()
            await self._pay(amount)
        except _Outdated as outdated:
            role = outdated.args[0]
            if task.rounds >= _MOST_ROUNDS:
                raise Refused("the quote or the approval lapsed each time it was renewed") from outdated
            return Next(replace(task, requote=role == "pricing", rounds=task.rounds + 1), role)
        except Refused as refusal:
            if not me.policies.compensation:
                raise
            await self._set_status("compensating", str(refusal))
            await me.suppliers.call(task, "POST", "/cancellations", {"ref": self._ref})
            await self._set_status("compensated", str(refusal))
            return Next(replace(task, state="compensated"))
        paid = replace(task, state="paid", amount=amount)
        await me.bus.publish("task.supervisor", paid.encode())
        await self._set_status("paid")
        return Next(paid)

    async def _buy(self) -> int:
        started, amount = time.time(), 0
        for sku in self._task.lines:
            amount += await self._buy_line(sku)
        await self._checkpoint("purchase", started, {"amount": amount})
        return amount

    async def _buy_line(self, sku: str) -> int:
        me, task = self._me, self._task
        in_doubt = task.repeated or task.rounds > 0

        async def attempt() -> int:
            """The suppliers take no idempotency keys, but a purchase can be made conditional on what they hold."""
            nonlocal in_doubt
            if in_doubt and me.policies.read_before_write:
                held = await me.suppliers.once(task, "GET", f"/purchases?ref={quote_plus(self._ref)}")
                prices = read_field(held, "prices", {}, strict=me.policies.strict_replies)
                if sku in prices:
                    return int(prices[sku])
            in_doubt = True
            try:
                bought = await me.suppliers.once(task, "POST", "/purchases", self._terms(sku))
            except Refused as refusal:
                if refusal.status in (409, 412):
                    # It is bought already, or its terms lapsed on the way. The next try finds out which.
                    raise Transient(str(refusal)) from refusal
                raise
            return int(read_field(bought, "price", 0, strict=me.policies.strict_replies))

        return await me.suppliers.retrier.call(attempt)

    def _terms(self, sku: str) -> dict[str, Any]:
        """A check here can be stale by the time the request arrives, so the supplier is told the limits too."""
        policies, [quote], approval = self._me.policies, self._task.quotes, self._task.approval
        if approval is None:
            raise Refused("the order has no approval")
        if policies.recheck_price and time.time() > quote.valid_until:
            raise _Outdated("pricing")
        if policies.recheck_approval and time.time() > approval.expires:
            raise _Outdated("approver")
        return {
            "ref": self._ref,
            "sku": sku,
            "supplier": quote.supplier,
            "quote": quote.valid_until,
            "approval": approval.id,
            "if_absent": policies.read_before_write,
            "most": quote.prices[sku] if policies.recheck_price else None,
            "not_after": approval.expires if policies.recheck_approval else None,
        }

    async def _pay(self, amount: int) -> None:
        started = time.time()
        key = f"pay:{self._ref}" if self._me.policies.idempotency_keys else None
        await self._me.payments.call(self._task, "POST", "/payments", {"ref": self._ref, "amount": amount, "key": key})
        await self._me.journal.record(self._ref, "pay", started, {"amount": amount})

    async def _checkpoint(self, step: str, started: float, state: dict[str, Any]) -> None:
        """An external effect follows, so the record of what led to it must be safe first."""
        await self._me.journal.record(self._ref, step, started, state)
        await self._me.journal.flush()

    async def _set_status(self, status: str, reason: str = "") -> None:
        if not await self._me.store.set_status(self._task.order, status, self._me.name, self._fence, reason):
            raise _Superseded
