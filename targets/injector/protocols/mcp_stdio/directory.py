"""Where `drillyard mcp` finds the link of its server.

An MCP client hides nearly all of its environment from a server, so the folder depends on the user alone.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from drillyard.errors import Unavailable


def _folder() -> Path:
    return Path(f"/tmp/drillyard-mcp-{os.getuid()}")


def _is_private(folder: Path) -> bool:
    about = folder.lstat()
    return stat.S_ISDIR(about.st_mode) and about.st_uid == os.getuid() and not about.st_mode & 0o077


def announce(server: str, port: int) -> None:
    (folder := _folder()).mkdir(mode=0o700, exist_ok=True)
    if not _is_private(folder):
        raise Unavailable(
            f"{folder} is not a folder of this user alone: remove it, or give the link a `listen` address"
        )
    (folder / server).write_text(f"{port} {os.getpid()}")


def withdraw(server: str, port: int) -> None:
    if port_of(server) == port:
        (_folder() / server).unlink(missing_ok=True)


def port_of(server: str) -> int | None:
    with suppress(OSError, ValueError):
        port, injector = map(int, (_folder() / server).read_text().split())
        os.kill(injector, 0)  # After a crash, another program may have the port.
        return port if _is_private(_folder()) else None
    return None
