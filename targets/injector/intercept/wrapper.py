"""Runs an MCP server so that its link gets its traffic during a drill. At other times the traffic passes straight."""

import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from drillyard.targets.injector.intercept.relay import Relay
from drillyard.targets.injector.protocols.mcp_stdio import directory

_LAUNCHER = "injector/intercept/launcher.py"
_LAST_OUTPUT_WITHIN = 5.0


def serve(command: Sequence[str], name: str, link: tuple[str, int] | None) -> int:
    """Returns the server's exit status."""
    if _is_intercepted():
        os.execvp(command[0], list(command))

    def connect() -> socket.socket | None:
        with suppress(OSError):
            if address := link or ((port := directory.port_of(name)) and ("127.0.0.1", port)):
                return socket.create_connection(address)
        return None

    (its_stdin, to_server), (from_server, its_stdout) = os.pipe(), os.pipe()
    server = subprocess.Popen(command, stdin=its_stdin, stdout=its_stdout)
    os.close(its_stdin)
    os.close(its_stdout)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: server.send_signal(received))
    relay = Relay((0, 1), (from_server, to_server), connect)
    relay.start()
    status = server.wait()
    relay.finished.wait(_LAST_OUTPUT_WITHIN)
    return status if status >= 0 else 128 - status


def _is_intercepted() -> bool:
    """Then the launcher has put a relay in front of this process already."""
    with suppress(OSError, psutil.Error):
        stdin = os.readlink("/proc/self/fd/0")
        for launcher in (
            it for it in psutil.Process().parents() if any(word.endswith(_LAUNCHER) for word in it.cmdline())
        ):
            for descriptor in Path(f"/proc/{launcher.pid}/fd").iterdir():
                with suppress(OSError):
                    if os.readlink(descriptor) == stdin:
                        return True
    return False
