"""`down` and `sweep`. They load the servers' clients only if there is something to ask them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from drillyard.errors import DrillyardError
from drillyard.settings import Settings
from drillyard.stack.home import Home
from drillyard.stack.local import is_up, shut_down
from drillyard.stack.servers import postgres_url
from drillyard.stack.supervisor import clear_injector
from drillyard.system.locks import locked
from drillyard.system.terminal import say

UNCONFIRMED = 4
_RUNS_END_WITHIN = 30.0


def down() -> int:
    home, leftovers = Home(Settings.read().home), []
    was_up = is_up(home)
    # The stack must come down even if its servers cannot be asked; the injector undoes the faults either way.
    with suppress(DrillyardError, TimeoutError):
        if home.running("temporal") and home.running("postgres"):
            asyncio.run(_stop_runs(home))
    if home.folder.exists():
        with locked(home.gate):
            shut_down(home)
            leftovers = clear_injector(home)
    say(f"The local stack in {home.root} {'has stopped' if was_up else 'is not running'}")
    return _report(leftovers)


async def _stop_runs(home: Home) -> None:
    """Otherwise they would go on injecting whenever the stack next starts."""
    from drillyard.evidence.store import Store

    plan = home.plan()
    async with asyncio.timeout(_RUNS_END_WITHIN):
        store = await Store.connect(postgres_url(plan.ports["postgres"], plan.password))
        try:
            if running := [result.run_id for result in await store.results(running=True, members=False)]:
                from drillyard.client.runs import Runs
                from drillyard.stack.connections import connect_temporal

                say(f"Stopping {', '.join(running)}")
                runs = Runs(await connect_temporal({"target_host": plan.address("temporal")}), store, plan.task_queue)
                await asyncio.gather(*map(runs.stop, running))
                if home.running("worker") or home.running("supervisor"):
                    await asyncio.gather(*map(runs.wait, running))
        finally:
            await store.close()


def sweep() -> int:
    from drillyard.targets.injector.control import sweep as sweeping

    home = Home(Settings.read().home)
    states = (home.injector_state, home.standalone_state)
    leftovers = [leftover for state in states for leftover in sweeping.sweep(state, stop_processes=False)]
    if not leftovers:
        say("No fault is left")
    return _report(leftovers)


def _report(leftovers: Sequence[str]) -> int:
    for leftover in leftovers:
        say(f"Not undone: {leftover}")
    if leftovers:
        say("Mend the cause, then run `drillyard sweep`")
    return UNCONFIRMED if leftovers else 0
