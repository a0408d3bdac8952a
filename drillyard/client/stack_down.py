"""Stops the local stack, and undoes leftover faults. A server's client is loaded only if it has to be asked."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from drillyard.errors import DrillyardError
from drillyard.settings import Settings
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target
from drillyard.stack.home import Home
from drillyard.stack.local import is_up, shut_down
from drillyard.stack.notices import Notify, ignore
from drillyard.stack.servers import postgres_url
from drillyard.stack.supervisor import clear_injector
from drillyard.system.locks import locked

_RUNS_END_WITHIN = 30.0


@dataclass(frozen=True)
class Shutdown:
    home: Path
    was_up: bool
    leftovers: list[str]


def down(notify: Notify = ignore) -> Shutdown:
    """Stops the running drills first. It blocks, so call it outside an event loop."""
    home, leftovers = Home(Settings.read().home), []
    was_up = is_up(home)
    # The stack must come down even if its servers cannot be asked; the injector undoes the faults either way.
    with suppress(DrillyardError, TimeoutError):
        if home.running("temporal") and home.running("postgres"):
            asyncio.run(_stop_runs(home, notify))
    if home.folder.exists():
        with locked(home.gate):
            shut_down(home)
            leftovers = clear_injector(home)
    return Shutdown(home.root, was_up, leftovers)


async def _stop_runs(home: Home, notify: Notify) -> None:
    """Otherwise they would go on injecting whenever the stack next starts."""
    from drillyard.evidence.store import Store

    plan = home.plan()
    async with asyncio.timeout(_RUNS_END_WITHIN):
        store = await Store.connect(postgres_url(plan.ports["postgres"], plan.password))
        try:
            if running := [result.run_id for result in await store.results(running=True, members=False)]:
                from drillyard.client.runs import Runs
                from drillyard.stack.connections import connect_temporal

                notify(f"Stopping these runs first: {', '.join(running)}")
                runs = Runs(await connect_temporal({"target_host": plan.address("temporal")}), store, plan.task_queue)
                await asyncio.gather(*map(runs.stop, running))
                if home.running("worker") or home.running("supervisor"):
                    await asyncio.gather(*map(runs.wait, running))
        finally:
            await store.close()


def sweep(targets: Sequence[Target] = ()) -> list[str]:
    """Undoes the faults that this home's injectors left behind. Returns those that could not be undone."""
    from drillyard.targets.injector.control import sweep as injector

    home = Home(Settings.read().home)
    states = (home.injector_state, home.standalone_state)
    leftovers = [leftover for state in states for leftover in injector.sweep(state, stop_processes=False)]
    for target in targets:
        leftovers += asyncio.run(injector.sweep_cluster(resolve(target, os.environ)))
    return leftovers
