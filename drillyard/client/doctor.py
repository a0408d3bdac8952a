"""Tries each connection that the settings and targets name, and says how to fix those that fail."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConnectConfig
from temporalio.service import RPCError

from drillyard.client.runs import temporal_errors
from drillyard.client.source_trials import trials_of
from drillyard.errors import DrillyardError, Refused, Unavailable
from drillyard.evidence.store import Store
from drillyard.judge.checkers.interception import PROXY_VARIABLES_MISS
from drillyard.settings import Settings
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.registry import Registered, resolve
from drillyard.spec.target import Target
from drillyard.spec.variables import needed
from drillyard.stack.cache import COMPLETE, PACKAGES, cache_folder
from drillyard.stack.connections import connect_temporal, database_url, missing_search_attributes, shared_temporal
from drillyard.stack.home import Home
from drillyard.stack.listing import unwatched_faults
from drillyard.stack.local import is_supplied
from drillyard.stack.servers import postgres_url
from drillyard.targets.injector.control.client import InjectorClient
from drillyard.targets.injector.intercept.interception import why_not_by_kernel

_TIMEOUT = 5.0
# An empty evidence database takes 40 MB, and the servers 800 MB.
_FULL_DISK, _LOW_DISK = 100e6, 1e9
# A worker renews its poll once a minute, and Temporal lists a dead one for five.
_LAST_POLL_WITHIN = timedelta(seconds=90)


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    advice: str = ""


async def diagnose(targets: Sequence[Target]) -> list[Diagnosis]:
    """Starts no server."""
    settings = Settings.read()
    config = shared_temporal(settings)
    found = await (_shared(config, settings) if config else _local(settings))
    found.append(await asyncio.to_thread(_interception))
    for target in targets:
        found += [each async for each in _target(target, local=config is None)]
    return found


def _interception() -> Diagnosis:
    if why := why_not_by_kernel(os.environ):
        detail = f"by proxy variables, and not by the kernel: {why}"
        return Diagnosis("interception", "warning", detail, f"With proxy variables, {PROXY_VARIABLES_MISS}")
    return Diagnosis("interception", "ok", "by the kernel, which steers every TCP connection of a program")


async def _shared(config: ClientConnectConfig, settings: Settings) -> list[Diagnosis]:
    async def database() -> str:
        return await _database(database_url(settings))

    diagnoses = await _temporal(
        config,
        settings.task_queue,
        "Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and the TLS and API key settings",
        "Start `drillyard worker` with the same DRILLYARD_TASK_QUEUE",
    )
    diagnoses.append(
        await _check(
            "evidence", database(), "Check DRILLYARD_DATABASE_URL. Its database user must own Drillyard's tables"
        )
    )
    if settings.injector_address:
        token = settings.injector_token.get_secret_value() if settings.injector_token else ""
        advice = "Start `drillyard injector`, and check DRILLYARD_INJECTOR_ADDRESS and DRILLYARD_INJECTOR_TOKEN"
        diagnoses.append(await _check("injector", _injector(settings.injector_address, token), advice))
    return diagnoses


async def _local(settings: Settings) -> list[Diagnosis]:
    home, cache = Home(settings.home), cache_folder(settings.cache)
    diagnoses = [_writable("home", home.root, "DRILLYARD_HOME"), _writable("cache", cache, "DRILLYARD_CACHE")]
    diagnoses += [Diagnosis("fault", "failed", left, "Run `drillyard sweep`") for left in unwatched_faults(home)]
    for name, package in PACKAGES.items():
        present = (package.prefix(cache) / COMPLETE).exists() or package.on_path()
        diagnoses.append(
            Diagnosis(f"{name} program", "ok", "installed" if present else "will be downloaded on first use")
        )
    if not any(home.running(name) for name in ("temporal", "worker", "guardian")):
        return [*diagnoses, Diagnosis("local stack", "ok", "not running; a command that needs it will start it")]

    def advice(name: str) -> str:
        return f"Read {home.log(name)}. To restart the stack, run `drillyard down` and then `drillyard up`"

    plan = home.plan()
    config: ClientConnectConfig = {"target_host": plan.address("temporal")}
    supervisor = Diagnosis("supervisor", "ok", "running")
    if not home.running("supervisor"):
        supervisor = Diagnosis("supervisor", "failed", "not running", "Run `drillyard up` to start it again")
    return [
        *diagnoses,
        supervisor,
        *await _temporal(config, plan.task_queue, advice("temporal"), advice("worker")),
        await _check("evidence", _database(postgres_url(plan.ports["postgres"], plan.password)), advice("postgres")),
        await _check("injector", _injector(plan.address("guardian"), plan.token), advice("guardian")),
    ]


def _writable(name: str, folder: Path, setting: str) -> Diagnosis:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        free, advice = shutil.disk_usage(nearest).free, f"Free some space, or set {setting} to a folder on another disk"
        if free < _LOW_DISK:
            status: Literal["failed", "warning"] = "failed" if free < _FULL_DISK else "warning"
            return Diagnosis(name, status, f"{folder} has only {free / 1e6:.0f} MB free", advice)
        return Diagnosis(name, "ok", f"{folder}, {free / 1e9:.1f} GB free")
    return Diagnosis(name, "failed", f"{folder} cannot be written", f"Set {setting} to a folder that you can write to")


async def _check(name: str, attempt: Awaitable[str], advice: str) -> Diagnosis:
    try:
        with temporal_errors():
            return Diagnosis(name, "ok", await attempt)
    except DrillyardError as error:
        return Diagnosis(name, "failed", str(error), advice)


async def _temporal(config: ClientConnectConfig, queue: str, advice: str, worker_advice: str) -> list[Diagnosis]:
    try:
        client = await connect_temporal(config)
    except DrillyardError as error:
        return [Diagnosis("temporal", "failed", str(error), advice)]
    return [
        Diagnosis("temporal", "ok", f"{config['target_host']}, namespace {client.namespace}"),
        await _check("workers", _workers(client, queue), worker_advice),
        await _search_attributes(client),
    ]


async def _workers(client: Client, queue: str) -> str:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    answer = await client.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=2 * _TIMEOUT))
    since = datetime.now(UTC) - _LAST_POLL_WITHIN
    recent = sorted(poller.identity for poller in answer.pollers if poller.last_access_time.ToDatetime(UTC) > since)
    if not recent:
        raise Unavailable(f"no worker has polled task queue {queue} in the last {_LAST_POLL_WITHIN.seconds} s")
    return f"task queue {queue} was recently polled by {', '.join(recent)}"


async def _search_attributes(client: Client) -> Diagnosis:
    advice = "To search runs in Temporal's UI, ask its operator to add these attributes with the type Keyword"
    try:
        missing = await missing_search_attributes(client)
    except RPCError as error:
        return Diagnosis("search attributes", "warning", f"cannot be listed: {error.message}", advice)
    if missing:
        return Diagnosis("search attributes", "warning", f"missing {', '.join(missing)}", advice)
    return Diagnosis("search attributes", "ok", "registered")


async def _database(url: str) -> str:
    store = await Store.connect(url)
    try:
        if await store.halted():
            return "reachable; all drills are halted until `drillyard resume --all`"
        return "reachable, and its schema is current"
    finally:
        await store.close()


async def _injector(address: str, token: str, ca_file: str | None = None, target: Target | None = None) -> str:
    async with InjectorClient(address, token, ca_file) as client:
        status = await client.status()
    if status.leftovers:
        raise Unavailable(f"faults were not undone: {'; '.join(status.leftovers)}. Run `drillyard sweep` on its host")
    if target and target.reference not in {served.reference for served in status.targets}:
        raise Refused(f"the injector was not started with this version of target {target.name}")
    return f"reachable; stages with active faults: {len(status.faults)}"


async def _target(target: Target, *, local: bool) -> AsyncIterator[Diagnosis]:
    name = f"target {target.name}"
    unset = {variable for variable in needed(target) if not os.environ.get(variable)}
    if local and unset and all(map(is_supplied, unset)):
        yield Diagnosis(name, "ok", "valid; the local stack supplies its servers and ports")
        return
    try:
        registered = resolve(target, os.environ)
    except DrillyardError as error:
        yield Diagnosis(name, "failed", str(error), "Set these variables for the worker and the injector")
        return
    yield Diagnosis(name, "ok", "valid, and its variables are set")
    if remote := registered.live.injector:
        ca_file = remote.ca_file and str(Path(target.folder or ".") / remote.ca_file)
        advice = "Start `drillyard injector` on that host with the same target file. "
        advice += "If it is running, check injector.address, injector.token and injector.ca_file"
        diagnosis = await _check(f"{name}: injector", _injector(remote.address, remote.token, ca_file, target), advice)
        yield Diagnosis(diagnosis.name, diagnosis.status, registered.scrub(diagnosis.detail), diagnosis.advice)
    elif local and not any(process.command for process in target.processes.values()):
        # Upstreams are this host's concern only with the local injector, and exist only if it does not start them.
        for link in (name for name, it in target.links.items() if not PROTOCOLS[it.protocol].upstream_is_a_program):
            advice = f"Start the service, or correct links.{link}.upstream"
            yield await _check(f"{name}: link {link}", _upstream(registered, link), advice)
    # A system that Drillyard starts is not up yet, and a shared service may reach what this machine cannot.
    should_be_up = local and not any(process.command for process in target.processes.values())
    for trial in await trials_of(target, registered):
        if trial.outcome == "mistake" or (trial.outcome == "out_of_reach" and should_be_up):
            yield Diagnosis(
                f"{name}: {trial.source}", "failed", trial.detail, "Correct the source, or start its server"
            )
        else:
            yield Diagnosis(f"{name}: {trial.source}", "ok" if trial.outcome == "read" else "warning", trial.detail)


async def _upstream(registered: Registered, link: str) -> str:
    text, shown = registered.live.links[link].upstream, registered.declared.links[link].upstream
    parts = urlsplit(text if "://" in text else f"//{text}")
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(parts.hostname, parts.port or 443), _TIMEOUT)
    except OSError:
        raise Unavailable(f"{shown} does not accept connections") from None
    writer.close()
    return f"{shown} accepts connections"
