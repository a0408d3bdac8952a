"""File locks. The kernel drops one when its holder dies, however it dies."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True, inherited: bool = False) -> Iterator[bool]:
    """Yields whether the lock was taken, which with `wait` it always is. An `inherited` one outlasts exec."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    os.set_inheritable(descriptor, inherited)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            taken = True
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        os.close(descriptor)


@asynccontextmanager
async def holding(path: Path) -> AsyncIterator[None]:
    """An exclusive lock whose wait leaves the event loop free, and can be cancelled."""
    while True:
        with locked(path, wait=False) as taken:
            if taken:
                yield
                return
        await asyncio.sleep(0.02)
