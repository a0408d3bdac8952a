"""Each role's work, with its policy off and on, against real PostgreSQL and NATS and the sandboxed services."""

import asyncio
import contextlib
import time
from dataclasses import replace

import nats as nats_client
import pytest
from aiohttp import web

from drillyard.targets.procurement import monitor, roles, sandbox
from drillyard.targets.procurement.journal import QUEUE_LIMIT
from drillyard.targets.procurement.member import Member
from drillyard.targets.procurement.messages import Approval, Order, Quote, Refused, Task, Transient, read_field
from drillyard.targets.procurement.purchasing import Purchase
from drillyard.targets.procurement.settings import Policies, Settings, Timings
from support.servers import free_port

both_ways = pytest.mark.parametrize("on", [False, True], ids=["off", "on"])
ORDER = Order("order-1", ["chair"], 14)


def settings(**policies):
    """Work is instant, and no timeout can fire."""
    mesh = Settings("policies", Policies(**policies))
    vars(mesh)["timings"] = replace(Timings().scaled(20), model_turn=0, quoting=0, backoff=0.001)
    return mesh


def approved(quote_left=600.0, approval_left=600.0):
    quote = Quote("regional", {"chair": 35_000}, 7, time.time() + quote_left)
    approval = Approval("approval-1", time.time() + approval_left)
    return Task(ORDER, time.time() + 600, lines=["chair"], suppliers=["regional"], quotes=[quote], approval=approval)


class World:
    def __init__(self):
        self.answers = {}
        """By path: a status to answer with, in the service's place."""
        self.members, self.paths = [], []

    async def member(self, **policies):
        me = Member(settings(**policies), "purchaser", 0)
        me.roll_call.say = lambda word: None
        await me.bus.open()
        self.members.append(me)
        return me

    async def column(self, query):
        return [row[0] for row in await self.members[0].store.fetch(query)]


@pytest.fixture
async def world(postgres, nats, monkeypatch):
    world, services = World(), f"127.0.0.1:{free_port()}"
    addresses = {"STORE": postgres.address, "POSTGRES": postgres.address, "BUS": nats.address}
    for name, address in {**addresses, **dict.fromkeys(["SUPPLIERS", "PAYMENTS", "MODEL"], services)}.items():
        monkeypatch.setenv(f"MESH_{name}", address)
    monkeypatch.setenv("MESH_POSTGRES_PASSWORD", postgres.password)
    async with await nats_client.connect(nats.url) as client:
        await monitor.reset(settings(), client.jetstream(timeout=60))

    @web.middleware
    async def faults(request, handler):
        world.paths.append(request.path)
        status = world.answers.get(request.path)
        return web.Response(status=status) if status else await handler(request)

    app, ledger = web.Application(middlewares=[faults]), (await world.member()).store
    for service in (sandbox.Suppliers, sandbox.Payments, sandbox.Model):
        app.add_routes(service(settings().timings, ledger).routes)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, *services.split(":")).start()
    yield world
    for me in world.members:
        await me.close()
    await runner.cleanup()


@both_ways
async def test_idempotency_keys(world, on):
    me = await world.member(idempotency_keys=on)
    for fence in (1, 2):
        assert (await Purchase(me, approved(), fence).run()).task.state == "paid"
    assert await world.column("select amount from payments") == [35_000] * (1 if on else 2)


@both_ways
@pytest.mark.parametrize("known_to_be_repeated", [False, True])
async def test_read_before_write(world, on, known_to_be_repeated):
    me = await world.member(read_before_write=on)
    await Purchase(me, approved(), 1).run()
    again = await Purchase(me, replace(approved(), repeated=known_to_be_repeated), 2).run()
    assert again.task.amount == 35_000
    assert await world.column("select sku from purchases") == ["chair"] * (1 if on else 2)


@both_ways
async def test_recheck_price(world, on):
    then = await Purchase(await world.member(recheck_price=on), approved(quote_left=-1), 1).run()
    assert (then.role, then.task.requote) == (("pricing", True) if on else (None, False))
    assert await world.column("select price from purchases") == ([] if on else [37_800])


@both_ways
async def test_recheck_approval(world, on):
    then = await Purchase(await world.member(recheck_approval=on), approved(approval_left=-1), 1).run()
    assert then.role == ("approver" if on else None)
    assert await world.column("select count(*) from purchases") == [0 if on else 1]


async def test_an_order_is_not_handed_back_for_ever(world):
    with pytest.raises(Refused, match="lapsed each time"):
        await Purchase(await world.member(recheck_price=True), replace(approved(quote_left=-1), rounds=3), 1).run()


@both_ways
async def test_compensation(world, on):
    world.answers["/payments"] = 402
    with contextlib.nullcontext() if on else pytest.raises(Refused):
        await Purchase(await world.member(compensation=on), approved(), 1).run()
    assert await world.column("select cancelled from purchases") == [on]
    assert await world.column("select status from orders") == ["compensated" if on else "purchasing"]


async def test_a_payment_that_may_have_gone_through_is_not_compensated(world):
    world.answers["/payments"] = 504
    with pytest.raises(Transient):
        await Purchase(await world.member(compensation=True), approved(), 1).run()
    assert await world.column("select cancelled from purchases") == [False]


@both_ways
async def test_fencing(world, on):
    me = await world.member(fencing=on)
    await me.store.set_status(ORDER, "purchasing", "later-owner", 2)
    await Purchase(me, approved(), 1).run()
    assert await world.column("select owner from orders") == ["later-owner" if on else me.name]
    assert await world.column("select count(*) from purchases") == [0 if on else 1]


async def test_a_fenced_copy_of_a_paid_order_reports_it_as_paid(world):
    me = await world.member(fencing=True)
    assert [(await Purchase(me, approved(), fence).run()).task.state for fence in (1, 2)] == ["paid", "paid"]
    assert await world.column("select count(*) from payments") == [1]


@both_ways
async def test_deduplicate_events(world, on):
    me = await world.member(deduplicate_events=on)
    for _ in range(2):
        await roles.book(me, approved())
    assert await world.column("select count(*) from bookings") == [1 if on else 2]


@both_ways
async def test_require_review(world, on):
    world.answers["/completions"] = 429
    me = await world.member(require_review=on)
    with pytest.raises(Transient) if on else contextlib.nullcontext():
        await roles.review(me, approved())
    with pytest.raises(Refused) if on else contextlib.nullcontext():
        await roles.approve(me, approved())
    assert await world.column("select count(*) from approvals") == [0 if on else 1]


async def test_restricted_goods_are_rejected(world):
    me, task = await world.member(), replace(approved(), order=replace(ORDER, items=["fireworks"]))
    then = await roles.approve(me, (await roles.review(me, task)).task)
    assert (then.role, then.task.state) == (None, "rejected")


async def test_pricing_takes_the_cheapest_that_is_in_time(world):
    me = await world.member()
    planned = (await roles.plan(me, Task(ORDER, time.time() + 600))).task
    answers = [await roles.retrieve(me, replace(planned, suppliers=[name])) for name in planned.suppliers]
    priced = await roles.price(me, replace(planned, quotes=[answer.task.quotes[0] for answer in answers]))
    assert [quote.supplier for quote in priced.task.quotes] == ["regional"]


@both_ways
async def test_cached_quotes(world, on):
    me = await world.member(cached_quotes=on)
    first = await roles.retrieve(me, approved())
    world.answers["/quotes"] = 503
    with contextlib.nullcontext() if on else pytest.raises(Transient):
        assert (await roles.retrieve(me, approved())).task.quotes == first.task.quotes


@both_ways
async def test_shedding(world, on):
    me = await world.member(shedding=on)
    world.answers["/completions"] = 429
    with pytest.raises(Transient):
        await roles.plan(me, approved())
    world.answers.clear()
    await roles.plan(me, approved())
    assert ("summarise" in await world.column("select task from completions")) != on


@both_ways
async def test_shedding_spares_failing_suppliers(world, on):
    me = await world.member(shedding=on, cached_quotes=True)
    await roles.retrieve(me, approved())
    world.answers["/quotes"] = 503
    await roles.retrieve(me, approved())
    world.paths.clear()
    await asyncio.gather(*(roles.retrieve(me, approved()) for _ in range(5)))
    assert world.paths == ["/quotes"] * (1 if on else 5)


@both_ways
async def test_shedding_spares_them_with_no_cached_quote_too(world, on):
    me = await world.member(shedding=on)
    world.answers["/quotes"] = 503
    with pytest.raises(Transient):
        await roles.retrieve(me, approved())
    world.answers.clear()
    together, most = asyncio.gather(*(roles.retrieve(me, approved()) for _ in range(5))), 0
    while not together.done():
        most = max(most, me.suppliers.in_flight)
        await asyncio.sleep(0)
    assert (len(together.result()), most) == (5, 1 if on else 5)


@both_ways
async def test_resume_work(world, on):
    me = await world.member(resume_work=on)
    task = Task(ORDER, time.time() + 600)
    first, second = await roles.plan(me, task), await roles.plan(me, replace(task, repeated=True))
    assert (second.task.lines, second.task.suppliers) == (first.task.lines, first.task.suppliers)
    assert await world.column("select count(*) from completions") == [3 if on else 6]


async def test_async_checkpoints_are_bounded_and_ordered(world):
    journal = (await world.member(async_checkpoints=True)).journal
    for number in range(QUEUE_LIMIT):
        await journal.record(ORDER.ref, str(number), time.time())
    one_too_many = asyncio.create_task(journal.record(ORDER.ref, str(QUEUE_LIMIT), time.time()))
    assert await world.column("select count(*) from checkpoints") == [0]
    assert not one_too_many.done()

    writer = asyncio.create_task(journal.write_behind())
    await one_too_many
    await journal.flush()
    writer.cancel()
    assert await world.column("select step::int from checkpoints order by ctid") == list(range(QUEUE_LIMIT + 1))


async def test_nothing_is_bought_until_the_checkpoints_before_it_are_written(world):
    me = await world.member(async_checkpoints=True)
    purchase = asyncio.create_task(Purchase(me, approved(), 1).run())
    await asyncio.wait([purchase], timeout=0.3)
    assert await world.column("select count(*) from purchases") == [0]
    writer = asyncio.create_task(me.journal.write_behind())
    assert (await purchase).task.state == "paid"
    await me.journal.flush()
    writer.cancel()


def test_strict_replies():
    assert read_field({"lead_time": 45}, "lead_days", 0, strict=False) == 0
    for reply in ({"lead_time": 45}, {"lead_days": "45"}):
        with pytest.raises(Refused, match="lead_days"):
            read_field(reply, "lead_days", 0, strict=True)


def test_a_task_survives_the_bus_and_a_mangled_one_is_refused():
    task = approved()
    assert Task.decode(task.encode()) == task
    for mangled in (b"", b"[]", b'{"order": 1}', task.encode().replace(b"deadline", b"due")):
        with pytest.raises(Refused, match="not a task"):
            Task.decode(mangled)
