"""`stop` and `resume`."""

import asyncio

from drillyard.cli.views.outputs import show_json, show_result
from drillyard.client.session import evidence, session
from drillyard.client.starting import OUTAGE_PATIENCE
from drillyard.errors import Unavailable
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.settings import Settings
from drillyard.stack.connections import patiently, shared_temporal
from drillyard.stack.home import Home
from drillyard.system.terminal import say, show
from drillyard.targets.injector.control.client import InjectorClient

_INJECTOR_PATIENCE = 10.0


def stop(prefix: str, as_json: bool) -> int:
    result = asyncio.run(_stop(prefix))
    show_result(result, as_json)
    return 4 if result.exit_code == 4 else 0


async def _stop(prefix: str) -> Result:
    async with evidence(say) as store:
        run_id = await store.find(prefix)
        if (result := await store.result(run_id)) and result.status != "running":
            say("The run had already ended.")
            return result
        async with session(say=say) as place:
            await patiently(lambda: place.runs.stop(run_id), OUTAGE_PATIENCE)
            say("Stopping, and waiting for the rollback")
            return await place.runs.wait(run_id)


def stop_all(as_json: bool) -> int:
    results = asyncio.run(_stop_all())
    if as_json:
        show_json(results)
    else:
        show(f"{result.run_id}: {result.status}. {words.cleanup(result)}" for result in results)
    say("All drills are halted, scheduled ones too, until `drillyard resume --all`.")
    return 4 if any(result.exit_code == 4 for result in results) else 0


async def _stop_all() -> list[Result]:
    # Each step needs more servers than the one before, so what can be done without them is done first.
    await _halt_local_injector()
    async with evidence(say) as store:
        await store.set_halted(True)
        running = await store.results(running=True, members=False)
        if not running:
            return []
        async with session(say=say) as place:
            await patiently(place.runs.halt, OUTAGE_PATIENCE)
            return await asyncio.gather(*(place.runs.wait(result.run_id) for result in running))


async def _halt_local_injector() -> None:
    settings = Settings.read()
    home = Home(settings.home)
    if shared_temporal(settings) or not home.running("guardian"):
        return
    plan = home.plan()
    try:
        async with (
            asyncio.timeout(_INJECTOR_PATIENCE),
            InjectorClient(plan.address("guardian"), plan.token) as injector,
        ):
            await injector.halt(True)
    except (Unavailable, TimeoutError):
        say("The local injector did not answer. Its guardian lifts its faults, and so does `drillyard sweep`.")
    else:
        say("The local injector is halted.")


def resume(as_json: bool) -> None:
    asyncio.run(_resume())
    if as_json:
        show_json({"halted": False})
    else:
        show(["Drills may run again."])


async def _resume() -> None:
    async with session(say=say) as place:
        if injector := place.injector:
            await patiently(lambda: injector.halt(False), OUTAGE_PATIENCE)
        await place.runs.resume()
