"""Reads the file and command sources that a target declares, and nothing else."""

import asyncio
import io
import os
import stat
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from drillyard.errors import Refused, Unavailable
from drillyard.records.wire import MissingFile
from drillyard.spec.kinds import RunsOn
from drillyard.spec.model import Argv
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Probe, Source
from drillyard.spec.target import Target
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch

MOST_FILE_BYTES = 256 << 20
MOST_OUTPUT_BYTES = 64 << 20
COMMAND_SECONDS = 60.0
_CHUNK = 256 << 10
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


def _open(path: Path) -> tuple[BinaryIO, int]:
    try:
        # Not blocking, or a named pipe would never open.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise MissingFile(f"{path} does not exist") from None
    except OSError as error:
        raise Unavailable(f"{path} cannot be read: {error.strerror}") from None
    about = os.fstat(descriptor)
    if not stat.S_ISREG(about.st_mode) or about.st_size > MOST_FILE_BYTES:
        os.close(descriptor)
        raise Unavailable(f"{path} is not a regular file of at most {MOST_FILE_BYTES >> 20} MiB")
    return open(descriptor, "rb"), about.st_size


def _next_chunk(file: BinaryIO, size: int) -> bytes:
    chunk = file.read(max(0, min(_CHUNK, size - file.tell())))
    # Whole lines, so that a row that is being written is not cut in two.
    return chunk + file.readline(MOST_FILE_BYTES) if chunk and not chunk.endswith(b"\n") else chunk


async def _open_file(path: str, target: Registered) -> tuple[BinaryIO, int]:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, _open, Path(launching.folder_of(target), path))


async def _run_command(command: Argv, target: Registered) -> tuple[BinaryIO, int]:
    output = await launching.run(Launch.of(target, command), COMMAND_SECONDS, keep=MOST_OUTPUT_BYTES, whole=True)
    return io.BytesIO(output), len(output)


OPENERS: dict[str, Callable[[Any, Registered], Awaitable[tuple[BinaryIO, int]]]] = {
    "file": _open_file,
    "command": _run_command,
}
"""For each kind that runs on the injector's host: gives its bytes and their number. The worker parses them."""


async def read(target: Registered, section: str, name: str) -> AsyncGenerator[bytes, None]:
    """A file is streamed, up to the size that it had when it was opened."""
    source, loop = _declared(target.live, section, name), asyncio.get_running_loop()
    if source is None or source.runs_on is not RunsOn.INJECTOR:
        raise Refused(f"target {target.declared.name} declares no file or command as {section}.{name}")
    file, size = await OPENERS[source.kind](source.settings, target)
    # Masking here would change what is judged. The worker masks the little that it keeps.
    with file:
        while chunk := await loop.run_in_executor(_THREADS, _next_chunk, file, size):
            yield chunk
