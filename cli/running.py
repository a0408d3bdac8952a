"""`run` and `watch`."""

import asyncio

from drillyard.cli import regressions
from drillyard.cli.connections import patiently
from drillyard.cli.interrupts import StopRequests, stop_requests
from drillyard.cli.orders import Order
from drillyard.cli.outputs import Outputs, show_json
from drillyard.cli.session import Session, evidence, session
from drillyard.errors import Invalid
from drillyard.records.result import Result
from drillyard.system.terminal import say, show
from drillyard.workflows.options import check_run_id
from drillyard.workflows.runs import new_run_id

OUTAGE_PATIENCE = 60.0


def check(order: Order, run_id: str | None) -> None:
    """All that can be refused with no server."""
    if run_id is not None:
        check_run_id(run_id)
    order.request()
    order.admit()


async def start(place: Session, order: Order, run_id: str | None, asked: StopRequests) -> str:
    await place.register(order.subject)
    asked.hold()
    # The id is fixed first, so that a start whose answer was lost is not made twice.
    chosen, request = run_id or new_run_id(), order.request()
    return await patiently(lambda: place.runs.start(request, chosen), OUTAGE_PATIENCE)


async def conclude(place: Session, run_id: str, asked: StopRequests) -> Result:
    from drillyard.cli.following import follow  # Slow to load, so the run is started first.

    result = await follow(place, run_id, asked)
    return await patiently(lambda: regressions.gate(place.store, result), OUTAGE_PATIENCE)


def run(order: Order, run_id: str | None, outputs: Outputs, *, detach: bool) -> int:
    if detach and outputs.files:
        raise Invalid("--detach has no result to write: give --junit, --summary and --report to `drillyard watch`")
    check(order, run_id)
    outputs.prepare()
    return asyncio.run(_run(order, run_id, outputs, detach))


async def _run(order: Order, run_id: str | None, outputs: Outputs, detach: bool) -> int:
    async with stop_requests() as asked, session(keep=detach, say=say) as place:
        started = await start(place, order, run_id, asked)
        if not detach or asked.stop.is_set():
            return await outputs.deliver(await conclude(place, started, asked), place.store)
        if outputs.as_json:
            show_json(await patiently(lambda: place.runs.result(started), OUTAGE_PATIENCE))
        else:
            show([started])
        stays = " The local stack stays up until `drillyard down`." if place.local else ""
        say(f"`drillyard watch {started}` follows it.{stays}")
        return 0


def watch(prefix: str, outputs: Outputs) -> int:
    outputs.prepare()
    return asyncio.run(_watch(prefix, outputs))


async def _watch(prefix: str, outputs: Outputs) -> int:
    async with evidence(say) as store:
        run_id = await store.find(prefix)
        if (result := await store.result(run_id)) and result.status != "running":
            return await outputs.deliver(await regressions.gate(store, result), store)
        async with stop_requests() as asked:
            asked.hold()
            async with session(say=say) as place:
                return await outputs.deliver(await conclude(place, run_id, asked), place.store)
