"""`up`, `down`, `sweep` and `prune`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from drillyard.cli import arguments, serving
from drillyard.cli.connections import connect_temporal, patiently, shared_temporal
from drillyard.cli.interrupts import stop_requests
from drillyard.cli.session import evidence, session
from drillyard.cli.stack import listing
from drillyard.cli.stack.home import Home
from drillyard.cli.stack.local import is_up, shut_down
from drillyard.cli.stack.locks import holding
from drillyard.cli.stack.servers import postgres_url
from drillyard.cli.stack.supervisor import clear_injector
from drillyard.cli.terminal import say, show
from drillyard.errors import DrillyardError, Invalid
from drillyard.evidence.store import Store
from drillyard.settings import Settings
from drillyard.spec.target import Target
from drillyard.targets.injector.sweep import sweep as sweep_state
from drillyard.workflows.runs import Runs

UNCONFIRMED = 4
_RUNS_END_WITHIN = 30.0


def up(sources: Sequence[str]) -> None:
    if config := shared_temporal(Settings.read()):
        raise Invalid(f"the settings name Temporal at {config['target_host']}, so no command would use a local stack")
    asyncio.run(_up(serving.targets(sources)))


async def _up(targets: Sequence[Target]) -> None:
    async with stop_requests(), session(keep=True, say=say) as local:
        assert local.stack is not None and local.injector is not None
        injector = local.injector
        for target in targets:
            await local.register(target)
            reference = f"{target.name}@{target.digest}"
            say(f"Opening target {target.name}")
            await patiently(partial(injector.open, reference), 30)
            async with local.stack.changing() as plan:
                plan.opened[target.name] = reference
        status = await patiently(injector.status, 30)
        show(listing.table(listing.services(local.stack.home)))
        for opened in status.targets:
            show(f"{opened.name}: link {link.name} listens on {link.listen}" for link in opened.links)


def down() -> int:
    home = Home(Settings.read().home)
    was_up = is_up(home)
    leftovers = asyncio.run(_down(home)) if home.folder.exists() else []
    say(f"The local stack in {home.root} {'has stopped' if was_up else 'is not running'}")
    return _report(leftovers)


async def _down(home: Home) -> list[str]:
    # The stack must come down even if its servers cannot be asked; the injector undoes the faults either way.
    with suppress(DrillyardError, TimeoutError):
        if home.running("temporal") and home.running("postgres"):
            await _stop_runs(home)
    async with holding(home.gate):
        shut_down(home)
        return await asyncio.to_thread(clear_injector, home)


async def _stop_runs(home: Home) -> None:
    """Otherwise they would go on injecting whenever the stack next starts."""
    plan = home.plan()
    async with asyncio.timeout(_RUNS_END_WITHIN):
        store = await Store.connect(postgres_url(plan.ports["postgres"], plan.password))
        try:
            if running := [result.run_id for result in await store.results(running=True, members=False)]:
                say(f"Stopping {', '.join(running)}")
                runs = Runs(await connect_temporal({"target_host": plan.address("temporal")}), store, plan.task_queue)
                await asyncio.gather(*map(runs.stop, running))
                if home.running("worker") or home.running("supervisor"):
                    await asyncio.gather(*map(runs.wait, running))
        finally:
            await store.close()


def sweep() -> int:
    settings = Settings.read()
    states = [Home(settings.home).injector_state, serving.injector_state(settings)]
    leftovers = [left for state in states if state.exists() for left in sweep_state(state, stop_processes=False)]
    if not leftovers:
        say("No fault is left")
    return _report(leftovers)


def _report(leftovers: Sequence[str]) -> int:
    for leftover in leftovers:
        say(f"Not undone: {leftover}")
    if leftovers:
        say("Mend the cause, then run `drillyard sweep`")
    return UNCONFIRMED if leftovers else 0


def prune(before: str) -> None:
    moment = arguments.moment("--older-than", before, ahead=False)

    async def delete() -> int:
        async with evidence(say) as store:
            return await store.prune(moment)

    count = asyncio.run(delete())
    show([f"Deleted {count} {'run' if count == 1 else 'runs'} that began before {moment:%Y-%m-%d %H:%M} UTC"])
