"""`run` and `watch`."""

import asyncio

from drillyard.cli.views.outputs import Outputs, show_json
from drillyard.client import regressions
from drillyard.client.session import evidence, session
from drillyard.client.starting import OUTAGE_PATIENCE, check, conclude, start
from drillyard.client.stop_requests import stop_requests
from drillyard.client.submissions import Order
from drillyard.errors import Invalid
from drillyard.stack.connections import patiently
from drillyard.system.terminal import say, show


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
