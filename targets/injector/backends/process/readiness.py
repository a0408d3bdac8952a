"""Whether a process is ready for traffic, by its `ready` setting."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from drillyard.errors import Unavailable
from drillyard.spec.addresses import split
from drillyard.spec.processes import Ready
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch

_TRY_SECONDS = 5.0
_MOST_LOG_BYTES = 4 << 20


async def accepts(address: str) -> bool:
    try:
        async with asyncio.timeout(2):
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, *split(address))
    except OSError:
        return False
    transport.close()
    return True


async def passes(check: Ready, launch: Launch, log: Path, log_start: int | None) -> bool:
    """`log_start` is where this start's output begins. It is None for a process that an earlier injector started."""
    if check.http:
        return await _answers(check.http)
    if check.command:
        with suppress(Unavailable):
            await launching.run(launch.model_copy(update={"argv": check.command}), _TRY_SECONDS)
            return True
        return False
    return log_start is None or await asyncio.to_thread(_printed, check.log or "", log, log_start)


def expectation(address: str | None, check: Ready | None) -> str:
    """What a process failed to do, after "did not"."""
    if check is None:
        return f"accept connections on its `ready` address {address}"
    if check.http:
        return f"answer its `ready` URL {check.http} with a 2xx status"
    return "pass its `ready` command" if check.command else f"print text that matches {check.log!r}"


async def _answers(url: str) -> bool:
    import aiohttp  # Slow to load, and `sweep` seldom needs it.

    timeout = aiohttp.ClientTimeout(total=_TRY_SECONDS)
    with suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.request("GET", url, allow_redirects=False, timeout=timeout) as reply:
            return 200 <= reply.status < 300
    return False


def _printed(pattern: str, log: Path, start: int) -> bool:
    with suppress(OSError), open(log, "rb") as file:
        file.seek(start)
        return re.search(pattern, file.read(_MOST_LOG_BYTES).decode(errors="replace"), re.MULTILINE) is not None
    return False
