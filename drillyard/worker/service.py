"""The worker: it runs drills' workflows and activities until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import uvloop
from aiohttp import web
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConnectConfig
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.service import RPCError
from temporalio.worker import Worker

from drillyard.client.runs import Runs
from drillyard.client.session import open_session
from drillyard.errors import DrillyardError, Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.settings import Settings
from drillyard.spec.addresses import split
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target
from drillyard.stack.connections import (
    connect_temporal,
    database_url,
    missing_search_attributes,
    named_temporal,
    retry_unavailable,
)
from drillyard.worker import logs
from drillyard.workflows.plugin import DrillyardPlugin

_SERVERS_WITHIN = 120.0
_HEALTH_TIMEOUT = 3.0
_HOUSEKEEPING_EVERY = 10.0
_AFTER_GRACE = 8.0

_log = logging.getLogger("drillyard.worker")


@dataclass(frozen=True)
class Options:
    health: str | None = None
    metrics: str | None = None
    grace: float = 0.0
    json_logs: bool = False


def work(targets: Sequence[Target], options: Options) -> None:
    logs.configure(options.json_logs)
    uvloop.run(_work(targets, options))


async def _work(targets: Sequence[Target], options: Options) -> None:
    settings, task = Settings.read(), asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        if config := named_temporal(settings):
            for target in targets:
                Registry(settings.home / "targets").put(target, os.environ)
                _log.info("serving target %s@%s", target.name, target.digest)
            await _serve(config, settings, options)
            return
        async with open_session(notify=_log.info) as session:
            for target in targets:
                await session.register(target)
            await _serve({"target_host": session.client.service_client.config.target_host}, session.settings, options)


async def _serve(config: ClientConnectConfig, settings: Settings, options: Options) -> None:
    url, runtime = database_url(settings), _runtime(options.metrics)
    client = await retry_unavailable(lambda: connect_temporal(config, runtime), _SERVERS_WITHIN)
    store = await retry_unavailable(lambda: Store.connect(url), _SERVERS_WITHIN)
    await _add_search_attributes(client)
    worker = Worker(
        client,
        task_queue=settings.task_queue,
        plugins=[DrillyardPlugin(settings)],
        max_concurrent_activities=1000,
        # A killed worker's workflows wait this long before another worker gets them.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=0.5),
        graceful_shutdown_timeout=timedelta(seconds=options.grace),
    )
    async with AsyncExitStack() as resources:
        resources.push_async_callback(store.close)
        if options.health:
            await resources.enter_async_context(_health(options.health, worker, client, store))
        if options.metrics:
            resources.callback(asyncio.create_task(_count_runs(runtime, store)).cancel)
        resources.callback(asyncio.create_task(_finish_abandoned(Runs(client, store, settings.task_queue))).cancel)
        # A full collection of everything imported would stall the load generator for tens of milliseconds.
        gc.freeze()
        running = asyncio.create_task(worker.run())
        _log.info("polling task queue %s at %s", settings.task_queue, config["target_host"])
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            await _drain(worker, running, options.grace)


async def _drain(worker: Worker, running: "asyncio.Task[None]", grace: float) -> None:
    _log.info("stopping: running steps get %gs to finish. Unfinished ones then move to another worker", grace)
    shutdown = asyncio.create_task(worker.shutdown())
    with suppress(asyncio.CancelledError):  # A second signal.
        await asyncio.wait([running, shutdown], timeout=grace + _AFTER_GRACE)
    if not running.done():
        # The SDK waits for ever on a server that has gone. Leaving is safe: it is what a crash does.
        _log.warning("stopped before the running steps had finished; Temporal will give them to another worker")
        os._exit(0)
    running.result()
    _log.info("stopped")


def _runtime(metrics: str | None) -> Runtime:
    forwarded = LoggingConfig(
        filter=TelemetryFilter(core_level="WARN", other_level="ERROR"),
        forwarding=LogForwardingConfig(logger=logging.getLogger("temporalio.core")),
    )
    exporter = PrometheusConfig(bind_address=metrics, durations_as_seconds=True) if metrics else None
    try:
        return Runtime(telemetry=TelemetryConfig(logging=forwarded, metrics=exporter))
    except (ValueError, RuntimeError) as error:
        raise Invalid(f"--metrics {metrics}: {error}. Give an IP address and a free port.") from None


async def _add_search_attributes(client: Client) -> None:
    try:
        if missing := await missing_search_attributes(client):
            attributes = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=attributes)
            await client.operator_service.add_search_attributes(request, timeout=timedelta(seconds=10))
    except RPCError as error:
        _log.warning("cannot add search attributes (%s). `drillyard doctor` lists the missing ones", error.message)


@asynccontextmanager
async def _health(address: str, worker: Worker, client: Client, store: Store) -> AsyncIterator[None]:
    async def live(_request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(_request: web.Request) -> web.Response:
        problems = [] if worker.is_running and not draining() else ["the worker is not polling"]
        try:
            # Temporal Cloud refuses gRPC's own health call to an API key.
            await client.workflow_service.get_system_info(
                GetSystemInfoRequest(), timeout=timedelta(seconds=_HEALTH_TIMEOUT)
            )
        except RPCError:
            problems.append("Temporal does not answer")
        try:
            await store.fetch("select", timeout=_HEALTH_TIMEOUT)
        except DrillyardError:
            problems.append("the evidence database does not answer")
        body = {"status": "unavailable" if problems else "ok", "problems": problems}
        return web.json_response(body, status=503 if problems else 200)

    def draining() -> bool:
        return bool(serving and serving.cancelling())

    serving, app = asyncio.current_task(), web.Application()
    app.add_routes([web.get("/healthz", live), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *split(address)).start()
        except OSError as error:
            raise Invalid(f"--health {address}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()


async def _finish_abandoned(runs: Runs) -> None:
    while True:
        await asyncio.sleep(_HOUSEKEEPING_EVERY)
        with suppress(Unavailable):
            await runs.finish_abandoned()


async def _count_runs(runtime: Runtime, store: Store) -> None:
    gauge = runtime.metric_meter.create_gauge("drillyard_runs", "Runs in the evidence database, by verdict")
    while True:
        with suppress(Unavailable):  # /readyz reports the outage.
            rows = await store.fetch("select coalesce(verdict, 'running'), count(*) from runs group by 1")
            counts = dict.fromkeys(("running", "pass", "fail", "inconclusive"), 0) | {row[0]: row[1] for row in rows}
            for verdict, count in counts.items():
                gauge.set(count, {"verdict": verdict})
        await asyncio.sleep(_HOUSEKEEPING_EVERY)


def main() -> None:
    """As the local stack's supervisor starts it."""
    try:
        work([], Options(health=sys.argv[1]))
    except DrillyardError as failure:
        sys.exit(str(failure))
