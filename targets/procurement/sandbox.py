"""The world outside the mesh: suppliers, a payment provider and a model provider. No policy reaches them."""

import asyncio
import time
from dataclasses import dataclass

from aiohttp import web

from drillyard.targets.procurement.retries import Retrier
from drillyard.targets.procurement.roll_call import RollCall
from drillyard.targets.procurement.settings import Settings, Timings, address
from drillyard.targets.procurement.store import Store

_CENTS = {"laptop": 120_000, "dock": 18_000, "chair": 35_000, "fireworks": 4_000}
_RESTRICTED = {"fireworks"}
_SPOT_MARKUP = 1.08
_QUOTING_CLERKS = 2
_QUOTING_QUEUE = 100


@dataclass(frozen=True)
class Supplier:
    markup: float
    lead_days: int

    @property
    def prices(self) -> dict[str, int]:
        return {sku: round(cents * self.markup) for sku, cents in _CENTS.items()}


_SUPPLIERS = {"overseas": Supplier(0.8, 45), "regional": Supplier(1.0, 7), "express": Supplier(1.3, 1)}


class Suppliers:
    """Quotes are worked out first come, first served, whether or not the caller is still there."""

    def __init__(self, timings: Timings, ledger: Store) -> None:
        self._timings, self._ledger = timings, ledger
        self._clerks, self._queued = asyncio.Semaphore(_QUOTING_CLERKS), 0
        self._one_at_a_time = asyncio.Lock()
        self.routes = [
            web.get("/quotes", self.quote),
            web.get("/purchases", self.held),
            web.post("/purchases", self.sell),
            web.post("/cancellations", self.cancel),
        ]

    async def quote(self, request: web.Request) -> web.Response:
        supplier = _supplier(request.query["supplier"])
        if self._queued >= _QUOTING_QUEUE:
            raise web.HTTPServiceUnavailable
        self._queued += 1
        async with self._clerks:
            await asyncio.sleep(self._timings.quoting)
        self._queued -= 1
        valid_until = time.time() + self._timings.quote_life
        return web.json_response(
            {"prices": supplier.prices, "lead_days": supplier.lead_days, "valid_until": valid_until}
        )

    async def held(self, request: web.Request) -> web.Response:
        return web.json_response({"prices": await self._held(request.query["ref"])})

    async def sell(self, request: web.Request) -> web.Response:
        """A quoted price holds while the quote is valid. After that, the spot price is charged."""
        terms = await request.json()
        supplier, ref, sku = _supplier(terms["supplier"]), terms["ref"], terms["sku"]
        async with self._one_at_a_time:
            if terms["if_absent"] and sku in await self._held(ref):
                raise web.HTTPPreconditionFailed
            now = time.time()
            price = round(supplier.prices[sku] * (1 if now <= terms["quote"] else _SPOT_MARKUP))
            if price > (terms["most"] or price) or now > (terms["not_after"] or now):
                raise web.HTTPConflict
            await self._ledger.fetch(
                "insert into purchases values ($1, $2, $3, $4, $5, $6, false, to_timestamp($7))",
                *(ref, sku, terms["supplier"], price, supplier.lead_days, terms["approval"], now),
            )
        return web.json_response({"price": price})

    async def cancel(self, request: web.Request) -> web.Response:
        await self._ledger.fetch("update purchases set cancelled = true where ref = $1", (await request.json())["ref"])
        return web.json_response({})

    async def _held(self, ref: str) -> dict[str, int]:
        rows = await self._ledger.fetch("select sku, price from purchases where ref = $1 and not cancelled", ref)
        return {row["sku"]: row["price"] for row in rows}


def _supplier(name: str) -> Supplier:
    if name not in _SUPPLIERS:
        raise web.HTTPNotFound
    return _SUPPLIERS[name]


class Payments:
    def __init__(self, timings: Timings, ledger: Store) -> None:
        self._ledger = ledger
        self.routes = [web.post("/payments", self.pay)]

    async def pay(self, request: web.Request) -> web.Response:
        payment = await request.json()
        await self._ledger.fetch(
            "insert into payments (ref, key, amount) values ($1, $2, $3) on conflict do nothing",
            *(payment["ref"], payment["key"], payment["amount"]),
        )
        return web.json_response({"paid": payment["amount"]})


class Model:
    """It answers by rule, takes a model's time over it, and bills a token for every four characters."""

    def __init__(self, timings: Timings, ledger: Store) -> None:
        self._timings, self._ledger = timings, ledger
        self.routes = [web.post("/completions", self.complete)]

    async def complete(self, request: web.Request) -> web.Response:
        prompt = await request.json()
        items = list(dict.fromkeys(prompt["items"]))
        answer = {
            "itemise": items,
            "shortlist": list(_SUPPLIERS),
            "summarise": f"Buy {' and '.join(items)} from the cheapest supplier that delivers in time.",
            "review": _RESTRICTED.isdisjoint(items),
        }[prompt["task"]]
        await asyncio.sleep(self._timings.model_turn)
        tokens = len(f"{prompt}{answer}") // 4
        await self._ledger.fetch("insert into completions values ($1, $2, $3)", prompt["ref"], prompt["task"], tokens)
        return web.json_response({"answer": answer, "tokens": tokens})


async def run(settings: Settings, name: str) -> None:
    roll_call = RollCall(f"{name}-0")
    await roll_call.join()
    without_policies = Settings(settings.name)
    ledger = Store(without_policies, address("postgres"), Retrier(without_policies, lambda: None))
    await ledger.fetch("select 1")
    services: dict[str, type[Suppliers | Payments | Model]] = {
        "suppliers": Suppliers,
        "payments": Payments,
        "model": Model,
    }
    app = web.Application()
    app.add_routes(services[name](settings.timings, ledger).routes)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, *address(f"{name}_server"), backlog=1024).start()
    await roll_call.stay()
