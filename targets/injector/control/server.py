"""The injector's process, which the guardian starts."""

import asyncio
import gc
import logging
import os
import resource
import secrets
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from queue import SimpleQueue

import uvloop
from aiohttp import web

from drillyard.errors import DrillyardError, Invalid
from drillyard.records import wire
from drillyard.spec.addresses import split
from drillyard.spec.model import Model
from drillyard.spec.registry import Registry
from drillyard.system import files
from drillyard.system.identity import Identity
from drillyard.targets.injector.control import options
from drillyard.targets.injector.control.api import application
from drillyard.targets.injector.control.options import Options
from drillyard.targets.injector.control.service import Injector
from drillyard.targets.injector.control.waiting import StillWorking
from drillyard.targets.injector.state import State

log = logging.getLogger("drillyard.targets.injector")

_THREADS = 64
"""Most of them only wait, for a disk or for a process to die."""


def _tell_guardian(descriptor: int, sign: bytes) -> None:
    # With its guardian gone, the injector goes on: leases still end faults.
    with suppress(OSError):
        os.write(descriptor, sign)


async def _beat(descriptor: int) -> None:
    while True:
        _tell_guardian(descriptor, options.BEAT)
        await asyncio.sleep(options.BEAT_SECONDS)


def _note(path: Path, text: str) -> None:
    try:
        files.write_even_if_full(path, text)
    except OSError as error:
        log.error("%s cannot be written: %s", path, error.strerror)


def _tls(given: Options) -> ssl.SSLContext | None:
    if given.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(given.tls_cert, given.tls_key, password="")
    except OSError as error:
        raise Invalid(f"{given.tls_cert} and {given.tls_key} are not a usable certificate and key: {error}") from None
    return context


async def _listen(given: Options, folder: State, injector: Injector) -> web.AppRunner:
    local_token = secrets.token_hex(32)
    app = application(injector, [os.environ[options.TOKEN], local_token])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    endpoint = wire.LocalEndpoint(address=f"127.0.0.1:{runner.addresses[0][1]}", token=local_token)
    await asyncio.to_thread(_note, folder.endpoint, endpoint.model_dump_json())
    try:
        host, port = split(given.listen)
        await web.TCPSite(runner, host, port, ssl_context=await asyncio.to_thread(_tls, given), backlog=2048).start()
    except (OSError, ValueError) as error:
        raise Invalid(f"the injector cannot listen on {given.listen}: {error}") from None
    if not (given.tls_cert or host in ("localhost", "::1") or host.startswith("127.")):
        log.warning(
            "%s is not a loopback address and has no TLS, so the injector's token crosses the network unencrypted",
            given.listen,
        )
    log.info("listening on %s", given.listen)
    return runner


async def _open_all(given: Options, injector: Injector, pulse: int, first: bool) -> None:
    for reference in given.open:
        while True:
            try:
                await injector.open(wire.Open(reference=reference))
                break
            except StillWorking:
                continue
            except DrillyardError as error:
                if first:
                    raise
                log.error("%s", error)
                break
    _tell_guardian(pulse, options.STARTED)


async def _run_timers(injector: Injector) -> None:
    while True:
        await injector.delete_old_state()
        for _ in range(120):
            await asyncio.sleep(0.5)
            await injector.check_timers()


async def _serve(given: Options, pulse: int, first: bool) -> int:
    loop, folder = asyncio.get_running_loop(), State(given.state)
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    beating = asyncio.create_task(_beat(pulse))
    while folder.try_lock("injector") is None:  # A sweep is at work.
        await asyncio.sleep(0.05)
    await asyncio.to_thread(_note, folder.identity, str(Identity.of(os.getpid())))
    await asyncio.to_thread(_note, folder.pid, f"{os.getpid()}\n")
    injector = Injector(folder, Registry(given.registry))
    await injector.start()
    try:
        runner = await _listen(given, folder, injector)
    except Invalid as error:
        log.error("%s", error)
        await injector.undo_all()
        return options.CANNOT_START
    opening = asyncio.create_task(_open_all(given, injector, pulse, first))
    housekeeping = asyncio.create_task(_run_timers(injector))
    opening.add_done_callback(lambda done: None if done.cancelled() or done.exception() is None else stop.set())
    await asyncio.wait([asyncio.create_task(stop.wait()), housekeeping], return_when=asyncio.FIRST_COMPLETED)
    if housekeeping.done():
        housekeeping.result()  # A crash. The guardian starts a new injector.
    failure = opening.exception() if opening.done() else None
    if failure:
        log.error("%s", failure)
    opening.cancel()
    housekeeping.cancel()
    leftovers = await injector.stop()
    await runner.cleanup()
    beating.cancel()
    for path in (folder.pid, folder.endpoint):
        with suppress(OSError):
            path.unlink()
    return options.UNCLEAN if leftovers else options.CANNOT_START if failure else 0


def _log_from_a_thread() -> QueueListener:
    """A slow disk, or a pipe that nobody reads, must not stop the event loop."""
    lines: SimpleQueue[logging.LogRecord] = SimpleQueue()
    writer = QueueListener(lines, *logging.root.handlers)
    logging.root.handlers = [QueueHandler(lines)]
    writer.start()
    return writer


def warm_up() -> None:
    """Builds every validator once, before the fork, and not at its first use on the loop that carries the links."""
    models = [Model]
    for model in models:
        models.extend(model.__subclasses__())
        model.model_rebuild()
    gc.collect()
    gc.freeze()  # A full collection over all this would stall the links.


def serve(given: Options, pulse: int, first: bool) -> int:
    """Only the `first` injector gives up if a target that it was told to open cannot start."""
    writer = _log_from_a_thread()
    # A connection through a link takes two descriptors.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    try:
        return uvloop.new_event_loop().run_until_complete(_serve(given, pulse, first))
    except Exception:
        log.exception("the injector has crashed")
        return 1
    finally:
        writer.stop()
