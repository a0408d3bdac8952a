"""Loopback ports that stay free between being picked and being bound."""

import random
import socket
from pathlib import Path

from drillyard.errors import Unavailable
from drillyard.system.locks import locked

HOST = "127.0.0.1"
# Below the ports that Linux and macOS give to outgoing connections, any of which could otherwise take a picked port.
_FIRST, _COUNT = 12000, 20000


def pick(cache: Path) -> int:
    """A counter in the cache hands out ports in turn, so homes that start together never pick the same."""
    counter = cache / "ports"
    with locked(counter):
        last = counter.read_text()
        port = int(last) if last.isdigit() else random.SystemRandom().randrange(_COUNT)
        for _ in range(_COUNT):
            port = _FIRST + (port + 1 - _FIRST) % _COUNT
            if is_free(port):
                with counter.open("r+") as file:
                    file.write(str(port))
                return port
    raise Unavailable(f"no loopback port is free from {_FIRST} to {_FIRST + _COUNT - 1}")


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
        return True


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
