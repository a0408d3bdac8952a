"""Undoes every fault that an injector's folder knows of. It needs no server, and no injector either."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import ValidationError

from drillyard.errors import DrillyardError
from drillyard.records.wire import LocalEndpoint
from drillyard.spec.registry import Registered
from drillyard.system import identity
from drillyard.system.identity import Identity
from drillyard.targets.injector.backends.process import command_jobs
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.control.client import InjectorClient
from drillyard.targets.injector.control.journal import Journal
from drillyard.targets.injector.faults.host.experiment import planned
from drillyard.targets.injector.state import State

_PATIENCE = 20.0
"""For a live injector that does not answer, before it is killed and the journal is read directly."""


def sweep(state: Path, *, stop_processes: bool) -> list[str]:
    """Returns what could not be undone. `stop_processes` also stops the processes that the injector started."""
    if not state.exists():
        return []
    # On a thread of its own, so that it works whether or not the caller's has an event loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, _sweep(State(state.absolute()), stop_processes)).result()
        except OSError as error:
            return [f"any fault recorded in {state}, because that folder cannot be used: {error.strerror or error}"]


async def sweep_cluster(target: Registered) -> list[str]:
    """Finds a target's experiments by their label, so it needs no journal. Returns what could not be undone."""
    leftovers = []
    for name, declared in target.live.experiments.items():
        try:
            like, _ = await planned(target, name, "sweep", 0)
            async for found in like.others_of(target.declared.name):
                await found.remove(declared.undone_within)
        except DrillyardError as error:
            leftovers.append(target.scrub(f"experiment {name} of target {target.declared.name}: {error}"))
    return leftovers


async def _sweep(folder: State, stop_processes: bool) -> list[str]:
    folder.prepare()
    began = time.monotonic()
    while (lock := folder.try_lock("injector")) is None:
        injector, waited = Identity.read(folder.identity), time.monotonic() - began
        if injector and injector.alive():
            if injector.frozen() or waited > _PATIENCE:
                identity.kill([injector])
                began = time.monotonic()
            elif (leftovers := await _ask(folder, stop_processes)) is not None:
                return leftovers
        elif waited > 6 * _PATIENCE:
            return [
                (f"any fault recorded in {folder.root}, because a process that does not answer has locked that folder")
            ]
        await asyncio.sleep(0.05)
    try:
        return await _replay(folder, stop_processes)
    finally:
        os.close(lock)


async def _ask(folder: State, stop_processes: bool) -> list[str] | None:
    try:
        endpoint = LocalEndpoint.model_validate_json(folder.endpoint.read_bytes())
        async with InjectorClient(endpoint.address, endpoint.token) as client:
            return await client.sweep(stop_processes)
    except (FileNotFoundError, ValidationError, DrillyardError):
        return None


async def _replay(folder: State, stop_processes: bool) -> list[str]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    await asyncio.to_thread(command_jobs.end_recorded, folder)
    supervisor = Supervisor(folder)
    journal = Journal(folder, supervisor)
    undos = await journal.load()
    await journal.undo(undo for undo in undos if not (stop_processes and undo.restarts_own_process))
    await supervisor.abandon()
    unstopped = []
    if stop_processes:
        for target in await supervisor.recorded_targets() | {undo.target for undo in undos}:
            unstopped += (problems := await supervisor.stop(target))
            if not problems:
                await journal.forget_own_processes(target)
        for path in [*folder.targets.iterdir(), folder.claims, folder.pid]:
            path.unlink(missing_ok=True)
    return [str(undo) for undo in journal.leftovers()] + unstopped
