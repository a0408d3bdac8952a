"""Keeps the services that a home's plan wants running, and stops them when nothing needs them.

It adopts the services of a supervisor that was killed. Heavy imports wait until the stack is unused.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from drillyard.errors import DrillyardError
from drillyard.stack.home import Home, Plan
from drillyard.stack.launching import LAUNCHERS
from drillyard.stack.services import SERVER_USERS, SERVERS, SUPERVISED
from drillyard.stack.stopping import stop
from drillyard.system.identity import Identity
from drillyard.system.locks import locked

_TICK = 0.1
_STEADY_AFTER = 10.0
_LONGEST_BACKOFF = 3.0
_LONGEST_LOG = 10_000_000
# Services that cannot be asked for this long, while no command uses them, are not going to finish a run.
_GIVE_UP_AFTER = 300.0

_log = logging.getLogger("drillyard.supervisor")


@dataclass
class _Supervised:
    process: Identity | None
    child: subprocess.Popen[bytes] | None = None
    started: float = 0.0
    backoff: float = 0.0
    next_start: float = 0.0


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._services = {name: _Supervised(home.recorded(name)) for name in SUPERVISED}
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        threading.Thread(target=self._stop_when_idle, daemon=True).start()
        try:
            # A home that was deleted has no other way to stop its services.
            while not self._stopping and self._home.exists():
                plan = self._home.plan()
                for name in plan.wanted:
                    self._keep_running(name, self._services[name], plan)
                time.sleep(_TICK)
        finally:
            self._stop_all()

    def _keep_running(self, name: str, service: _Supervised, plan: Plan) -> None:
        if service.child:
            if (status := service.child.poll()) is None:
                return
            service.child = None
            _log.warning("%s ended with status %s", name, status)
            # A killed service starts again at once; one that fails by itself, more and more slowly.
            if status >= 0:
                self._failed(name, service)
        elif service.process and service.process.alive():
            return
        if time.monotonic() >= service.next_start:
            self._start(name, service, plan)

    def _start(self, name: str, service: _Supervised, plan: Plan) -> None:
        log = self._home.log(name)
        if log.exists() and log.stat().st_size > _LONGEST_LOG:
            log.replace(log.with_suffix(".log.1"))
        service.started = time.monotonic()
        with log.open("ab") as output:
            try:
                service.child = LAUNCHERS[name](self._home, plan).start(output)
            except (DrillyardError, OSError) as error:
                output.write(f"{error}\n".encode())  # The command that waits for this service shows its log.
                self._failed(name, service)
                return
        service.process = self._home.record(name, service.child.pid)
        _log.info("started %s, pid %s", name, service.child.pid)

    def _failed(self, name: str, service: _Supervised) -> None:
        steady = time.monotonic() - service.started > _STEADY_AFTER
        service.backoff = 0.0 if steady else min(2 * service.backoff + _TICK, _LONGEST_BACKOFF)
        service.next_start = time.monotonic() + service.backoff
        self._home.count_failure(name)

    def _stop_all(self) -> None:
        _log.info("stopping")
        guardian = self._services["guardian"]
        self._stop(*SERVER_USERS)
        if guardian.process and not (guardian.child and guardian.child.returncode == 0):
            for leftover in clear_injector(self._home):
                _log.error("a fault could not be undone: %s", leftover)
        self._stop(*SERVERS)
        for name in SUPERVISED:
            self._home.forget(name)
        _log.info("stopped")

    def _stop(self, *names: str) -> None:
        stop({name: self._services[name].process for name in names})
        for name in names:
            if child := self._services[name].child:
                child.poll()

    def _stop_when_idle(self) -> None:
        answered = time.monotonic()
        with suppress(FileNotFoundError):  # The home was deleted, which the main loop sees too.
            while True:
                time.sleep(1)
                with locked(self._home.gate):
                    unused = self._home.unused()
                idle = self._idle() if unused else False
                if idle is not None:
                    answered = time.monotonic()
                unresponsive = time.monotonic() - answered > _GIVE_UP_AFTER
                if idle or unresponsive:
                    # Asked again behind the gate, and later: a command may have started a run and died meanwhile.
                    time.sleep(0.5)
                    with locked(self._home.gate):
                        if self._home.unused() and (unresponsive or self._idle()):
                            self._stopping = True
                            threading.Event().wait()  # Keeps the gate shut until this process has gone.

    def _idle(self) -> bool | None:
        """None where the services cannot be asked."""
        from drillyard.stack.idleness import pending_work

        try:
            return asyncio.run(pending_work(self._home.plan())) is None
        except DrillyardError:
            return None


def clear_injector(home: Home) -> list[str]:
    """Ends an injector that outlived its guardian, undoes what it left, and names what could not be undone."""
    if not home.injector_state.exists():
        return []
    from drillyard.targets.injector.control.sweep import sweep

    stop({"injector": home.running("injector")})
    return sweep(home.injector_state, stop_processes=True)


def main() -> None:
    home = Home(Path(sys.argv[1]))
    # The parent exits once the child is on record, so the supervisor is no child of the command that started it.
    if pid := os.fork():
        home.record("supervisor", pid)
        os._exit(0)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    Supervisor(home).run()
    os._exit(0)


if __name__ == "__main__":
    main()
