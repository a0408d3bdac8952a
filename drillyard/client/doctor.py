"""`doctor`: tries each connection that the settings and targets name, and says how to mend those that fail."""

import asyncio
import json
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Sequence
from dataclasses import asdict, dataclass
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
from drillyard.errors import DrillyardError, Refused, Unavailable
from drillyard.evidence.store import Store
from drillyard.settings import Settings
from drillyard.spec.registry import Registered, resolve
from drillyard.spec.target import Target
from drillyard.spec.variables import needed
from drillyard.stack import standalone_injector
from drillyard.stack.cache import COMPLETE, PACKAGES, cache_folder
from drillyard.stack.connections import connect_temporal, database_url, missing_search_attributes, shared_temporal
from drillyard.stack.home import Home
from drillyard.stack.local import is_supplied
from drillyard.stack.servers import postgres_url
from drillyard.system.terminal import show
from drillyard.targets.injector.control.client import InjectorClient

_TIMEOUT = 5.0
# A worker renews its poll once a minute, and Temporal lists a dead one for five.
_LAST_POLL_WITHIN = timedelta(seconds=90)


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    advice: str = ""


def doctor(sources: Sequence[str], as_json: bool) -> int:
    async def examine() -> list[Finding]:
        return [finding async for finding in _examine(Settings.read(), standalone_injector.targets(sources))]

    findings = asyncio.run(examine())
    if as_json:
        print(json.dumps({"checks": [asdict(finding) for finding in findings]}))
    else:
        for finding in findings:
            show([f"{finding.status:<8}{finding.name}: {finding.detail}"])
            show([f"{'':<8}{finding.advice}"] if finding.advice else [])
    return 3 if any(finding.status == "failed" for finding in findings) else 0


async def _examine(settings: Settings, targets: Sequence[Target]) -> AsyncIterator[Finding]:
    config = shared_temporal(settings)
    for finding in await (_shared(config, settings) if config else _local(settings)):
        yield finding
    for target in targets:
        async for finding in _target(target, local=config is None):
            yield finding


async def _shared(config: ClientConnectConfig, settings: Settings) -> list[Finding]:
    async def database() -> str:
        return await _database(database_url(settings))

    findings = await _temporal(
        config,
        settings.task_queue,
        "Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and the TLS and API key settings",
        "Start `drillyard worker` with the same DRILLYARD_TASK_QUEUE",
    )
    findings.append(await _check("evidence", database(), "Check DRILLYARD_DATABASE_URL; its role must own the tables"))
    if settings.injector_address:
        token = settings.injector_token.get_secret_value() if settings.injector_token else ""
        advice = "Start `drillyard injector`, and check DRILLYARD_INJECTOR_ADDRESS and DRILLYARD_INJECTOR_TOKEN"
        findings.append(await _check("injector", _injector(settings.injector_address, token), advice))
    return findings


async def _local(settings: Settings) -> list[Finding]:
    home, cache = Home(settings.home), cache_folder(settings.cache)
    findings = [_writable("home", home.root, "DRILLYARD_HOME"), _writable("cache", cache, "DRILLYARD_CACHE")]
    for name, package in PACKAGES.items():
        present = (package.prefix(cache) / COMPLETE).exists() or (name == "nats" and shutil.which("nats-server"))
        findings.append(Finding(f"{name} program", "ok", "present" if present else "will be fetched on first use"))
    if not any(home.running(name) for name in ("temporal", "worker", "guardian")):
        return [*findings, Finding("local stack", "ok", "not running; commands start it")]

    def advice(name: str) -> str:
        return f"Read {home.log(name)}; `drillyard down` and `drillyard up` restart the stack"

    plan = home.plan()
    config: ClientConnectConfig = {"target_host": plan.address("temporal")}
    supervisor = Finding("supervisor", "ok", "running")
    if not home.running("supervisor"):
        supervisor = Finding("supervisor", "failed", "not running", "`drillyard up` starts a new one")
    return [
        *findings,
        supervisor,
        *await _temporal(config, plan.task_queue, advice("temporal"), advice("worker")),
        await _check("evidence", _database(postgres_url(plan.ports["postgres"], plan.password)), advice("postgres")),
        await _check("injector", _injector(plan.address("guardian"), plan.token), advice("guardian")),
    ]


def _writable(name: str, folder: Path, setting: str) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding(name, "ok", f"{folder}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free")
    return Finding(name, "failed", f"{folder} cannot be written", f"Set {setting} to a folder that can")


async def _check(name: str, attempt: Awaitable[str], advice: str) -> Finding:
    try:
        with temporal_errors():
            return Finding(name, "ok", await attempt)
    except DrillyardError as error:
        return Finding(name, "failed", str(error), advice)


async def _temporal(config: ClientConnectConfig, queue: str, advice: str, worker_advice: str) -> list[Finding]:
    try:
        client = await connect_temporal(config)
    except DrillyardError as error:
        return [Finding("temporal", "failed", str(error), advice)]
    return [
        Finding("temporal", "ok", f"{config['target_host']}, namespace {client.namespace}"),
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
        raise Unavailable(f"no worker polls task queue {queue}")
    return f"task queue {queue} was lately polled by {', '.join(recent)}"


async def _search_attributes(client: Client) -> Finding:
    advice = "To search runs in Temporal's UI, have an operator add them with the type Keyword"
    try:
        missing = await missing_search_attributes(client)
    except RPCError as error:
        return Finding("search attributes", "warning", f"cannot be listed: {error.message}", advice)
    if missing:
        return Finding("search attributes", "warning", f"missing {', '.join(missing)}", advice)
    return Finding("search attributes", "ok", "registered")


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
        raise Unavailable(f"not undone: {'; '.join(status.leftovers)}; run `drillyard sweep` on its host")
    if target and f"{target.name}@{target.digest}" not in {served.reference for served in status.targets}:
        raise Refused(f"it does not serve this version of {target.name}")
    return f"reachable, with {len(status.faults)} stages under fault"


async def _target(target: Target, *, local: bool) -> AsyncIterator[Finding]:
    name = f"target {target.name}"
    unset = {variable for variable in needed(target) if not os.environ.get(variable)}
    if local and unset and all(map(is_supplied, unset)):
        yield Finding(name, "ok", "valid; the local stack supplies its servers and ports")
        return
    try:
        registered = resolve(target, os.environ)
    except DrillyardError as error:
        yield Finding(name, "failed", str(error), "Set them where the worker and the injector run")
        return
    yield Finding(name, "ok", "valid, and its variables are set")
    if remote := registered.live.injector:
        ca_file = remote.ca_file and str(Path(target.folder or ".") / remote.ca_file)
        advice = "Start `drillyard injector` there with the same file; check injector.address, token and ca_file"
        finding = await _check(f"{name}: injector", _injector(remote.address, remote.token, ca_file, target), advice)
        yield Finding(finding.name, finding.status, registered.scrub(finding.detail), finding.advice)
    elif local and not any(process.command for process in target.processes.values()):
        # Upstreams are this host's concern only with the local injector, and exist only if it does not start them.
        for link in target.links:
            advice = f"Start the service, or correct links.{link}.upstream"
            yield await _check(f"{name}: link {link}", _upstream(registered, link), advice)


async def _upstream(registered: Registered, link: str) -> str:
    text, shown = registered.live.links[link].upstream, registered.declared.links[link].upstream
    parts = urlsplit(text if "://" in text else f"//{text}")
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(parts.hostname, parts.port or 443), _TIMEOUT)
    except OSError:
        raise Unavailable(f"{shown} does not accept connections") from None
    writer.close()
    return f"{shown} accepts connections"
