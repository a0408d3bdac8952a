"""What each role does with a task, from planning to approval, and the booking at the end."""

import contextlib
import time
import uuid
from dataclasses import dataclass, replace
from json import dumps
from typing import Any
from urllib.parse import quote_plus

from drillyard.targets.procurement.member import Member
from drillyard.targets.procurement.messages import Approval, Failure, Quote, Refused, Task, Transient, read_field
from drillyard.targets.procurement.retries import TRIES


@dataclass(frozen=True)
class Next:
    """Where a task goes now: to a role, or, with none, back to the coordinator that asked."""

    task: Task
    role: str | None = None


async def _ask_model(me: Member, task: Task, purpose: str, default: Any, tries: int = TRIES) -> Any:
    prompt = {"ref": task.order.ref, "task": purpose, "items": task.order.items}
    reply = await me.model.call(task, "POST", "/completions", prompt, tries)
    return read_field(reply, "answer", default, strict=me.policies.strict_replies)


async def plan(me: Member, task: Task) -> Next:
    ref = task.order.ref
    done = await me.journal.recall(ref) if task.repeated and me.policies.resume_work else {}
    await me.journal.record(ref, "accept", time.time())

    async def turn(step: str, default: Any, tries: int = TRIES) -> Any:
        if step in done:
            return done[step]["answer"]
        started = time.time()
        answer = await _ask_model(me, task, step, default, tries)
        await me.journal.record(ref, step, started, {"answer": answer})
        return answer

    planned = replace(task, lines=await turn("itemise", []), suppliers=await turn("shortlist", []))
    # The summary is for people to read. No later step needs it.
    if not me.policies.shedding:
        await turn("summarise", "")
    elif not me.model.strained and not task.repeated:
        try:
            await turn("summarise", "", tries=1)
        except Failure as failure:
            await me.journal.record(ref, "shed", time.time(), {"reason": str(failure)})
    return Next(planned)


async def _quote(me: Member, task: Task, supplier: str, tries: int = TRIES) -> Quote:
    path = f"/quotes?supplier={supplier}&ref={quote_plus(task.order.ref)}"
    # A retried step asks for all its quotes again, outside any call's budget. Taking turns bounds that load too.
    sparing = me.policies.shedding and me.suppliers.strained
    async with me.suppliers.turn if sparing else contextlib.nullcontext():
        reply = await me.suppliers.call(task, "GET", path, tries=tries)
    fields = {"prices": {}, "lead_days": 0, "valid_until": 0.0}
    strict = me.policies.strict_replies
    return Quote(supplier, **{name: read_field(reply, name, blank, strict=strict) for name, blank in fields.items()})


async def retrieve(me: Member, task: Task) -> Next:
    started, [supplier] = time.time(), task.suppliers
    cached = me.last_quotes.get(supplier) if me.policies.cached_quotes else None
    try:
        if cached and me.policies.shedding and me.suppliers.strained and me.suppliers.in_flight:
            raise Transient("the suppliers are failing, and one call is enough to tell when they are back")
        quote = me.last_quotes[supplier] = await _quote(me, task, supplier, tries=1 if cached else TRIES)
        state = {"supplier": supplier}
    except Failure as failure:
        if cached is None:
            raise
        quote, state = cached, {"supplier": supplier, "cached_because": str(failure)}
    await me.journal.record(task.order.ref, "retrieve", started, state)
    return Next(replace(task, quotes=[quote]))


async def price(me: Member, task: Task) -> Next:
    started = time.time()
    quotes = [await _quote(me, task, quote.supplier) for quote in task.quotes] if task.requote else task.quotes
    fit = [quote for quote in quotes if quote.lead_days <= task.order.need_in_days and {*task.lines} <= {*quote.prices}]
    if not fit:
        raise Refused("no supplier can deliver all of it in time")
    best = min(fit, key=lambda quote: sum(quote.prices[sku] for sku in task.lines))
    await me.journal.record(task.order.ref, "price", started, {"supplier": best.supplier})
    return Next(replace(task, quotes=[best], requote=False), "reviewer")


async def review(me: Member, task: Task) -> Next:
    started = time.time()
    try:
        passed = await _ask_model(me, task, "review", True)
    except Failure:
        if me.policies.require_review:
            raise
        # The review is taken for advice: an order is not held up because the model is away.
        return Next(task, "approver")
    await me.store.fetch("insert into reviews values ($1, $2) on conflict do nothing", task.order.ref, passed)
    await me.journal.record(task.order.ref, "review", started, {"passed": passed})
    return Next(task, "approver")


async def approve(me: Member, task: Task) -> Next:
    started, ref = time.time(), task.order.ref
    reviews = await me.store.fetch("select passed from reviews where ref = $1", ref)
    if reviews and not reviews[0]["passed"]:
        return Next(replace(task, state="rejected"))
    if not reviews and me.policies.require_review:
        raise Refused("the order has no review")
    approval = Approval(uuid.uuid4().hex, time.time() + me.timings.approval_life)
    await me.store.fetch(
        "insert into approvals (id, ref, prices, expires) values ($1, $2, $3, to_timestamp($4)) on conflict do nothing",
        approval.id,
        ref,
        dumps({sku: task.quotes[0].prices[sku] for sku in task.lines}),
        approval.expires,
    )
    await me.journal.record(ref, "approve", started, {"approval": approval.id})
    return Next(replace(task, approval=approval), "purchaser")


async def book(me: Member, task: Task) -> None:
    """The supervisor hears that an order was paid, and books the amount against the budget. Nobody waits for it."""
    started, ref = time.time(), task.order.ref
    event = f"paid:{ref}" if me.policies.deduplicate_events else None
    await me.store.fetch(
        "insert into bookings (ref, event, amount) values ($1, $2, $3) on conflict do nothing", ref, event, task.amount
    )
    await me.journal.record(ref, "book", started, {"amount": task.amount})
