"""Reads the file and command sources that a target declares, and nothing else."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from drillyard.errors import Refused
from drillyard.spec.kinds import RunsOn
from drillyard.spec.model import Argv
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Probe, Source
from drillyard.spec.target import Target
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.control import ledger_files as files

MOST_OUTPUT_BYTES = 64 << 20
COMMAND_SECONDS = 60.0
# Its own threads: a file system that hangs must not take the threads that an undo needs.
_THREADS = ThreadPoolExecutor(4, "read")


def _declared(target: Target, section: str, name: str) -> Source | Probe | None:
    sections: dict[str, Mapping[str, Source | Probe | None]] = {
        "effects": target.ledgers,
        "invariants": target.invariants,
        "probes": target.probes,
        "dispositions": {"dispositions": target.dispositions},
        "steps": {"steps": target.steps},
    }
    return sections.get(section, {}).get(name)


async def _of_file(path: str, target: Registered) -> Generator[bytes, None, None]:
    return files.chunks(Path(launching.folder_of(target)), path)


async def _of_command(command: Argv, target: Registered) -> Generator[bytes, None, None]:
    output = await launching.run(Launch.of(target, command), COMMAND_SECONDS, keep=MOST_OUTPUT_BYTES, whole=True)
    return (bytes(output[at : at + files.CHUNK]) for at in range(0, len(output), files.CHUNK))


OPENERS: dict[str, Callable[[Any, Registered], Awaitable[Generator[bytes, None, None]]]] = {
    "file": _of_file,
    "command": _of_command,
}
"""For each kind that runs on the injector's host: gives its bytes, which may block. The worker parses them."""


async def read(target: Registered, section: str, name: str) -> AsyncGenerator[bytes, None]:
    source, loop = _declared(target.live, section, name), asyncio.get_running_loop()
    if source is None or source.runs_on is not RunsOn.INJECTOR:
        raise Refused(f"target {target.declared.name} declares no file or command as {section}.{name}")
    chunks = await OPENERS[source.kind](source.settings, target)
    # Masking here would change what is judged. The worker masks the little that it keeps.
    while chunk := await loop.run_in_executor(_THREADS, next, chunks, b""):
        yield chunk
