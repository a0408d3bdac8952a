"""Stops one run or all of them, and allows runs again."""

import asyncio

from drillyard.client.session import RETRY_OUTAGE_FOR, open_evidence, open_session
from drillyard.errors import Unavailable
from drillyard.records.result import Result
from drillyard.settings import Settings
from drillyard.stack.connections import retry_unavailable, shared_temporal
from drillyard.stack.home import Home
from drillyard.stack.notices import Notify, ignore
from drillyard.targets.injector.control.client import InjectorClient

_INJECTOR_TIMEOUT = 10.0


async def stop(prefix: str, notify: Notify = ignore) -> Result:
    """Returns once the run has rolled back and ended."""
    async with open_evidence(notify) as store:
        run_id = await store.find(prefix)
        if (result := await store.result(run_id)) and result.status != "running":
            notify("The run had already ended.")
            return result
        async with open_session(notify=notify) as session:
            await retry_unavailable(lambda: session.runs.stop(run_id), RETRY_OUTAGE_FOR)
            notify("Stopping the run, and waiting until its faults are undone.")
            return await session.runs.wait(run_id)


async def stop_all(notify: Notify = ignore) -> list[Result]:
    """Also refuses new runs until `resume_all`. Returns the results of the runs that it stopped."""
    # Each step needs more servers than the one before, so what can be done without them is done first.
    await _halt_local_injector(notify)
    async with open_evidence(notify) as store:
        await store.set_halted(True)
        running = await store.results(running=True, members=False)
        if not running:
            return []
        async with open_session(notify=notify) as session:
            await retry_unavailable(session.runs.halt, RETRY_OUTAGE_FOR)
            return await asyncio.gather(*(session.runs.wait(result.run_id) for result in running))


async def _halt_local_injector(notify: Notify) -> None:
    settings = Settings.read()
    home = Home(settings.home)
    if shared_temporal(settings) or not home.running("guardian"):
        return
    plan = home.plan()
    try:
        async with (
            asyncio.timeout(_INJECTOR_TIMEOUT),
            InjectorClient(plan.address("guardian"), plan.token) as injector,
        ):
            await injector.halt(True)
    except (Unavailable, TimeoutError):
        notify(
            "The local injector did not answer. The guardian process that watches it will undo its faults. "
            "To undo them yourself, run `drillyard sweep`."
        )
    else:
        notify("The local injector is halted and accepts no new faults.")


async def resume_all(notify: Notify = ignore) -> None:
    async with open_session(notify=notify) as session:
        if injector := session.injector:
            await retry_unavailable(lambda: injector.halt(False), RETRY_OUTAGE_FOR)
        await session.runs.resume()
