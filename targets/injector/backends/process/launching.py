"""Starts programs so that each is on record before it can do anything."""

import asyncio
import base64
import marshal
import os
import re
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field

from drillyard.errors import Unavailable
from drillyard.spec.masking import mask
from drillyard.spec.model import Model, added
from drillyard.spec.registry import Registered
from drillyard.system import identity
from drillyard.system.files import private
from drillyard.system.identity import MARK, Identity

# Waits to be told what to become. If the injector dies first, the pipe closes and nothing runs.
_GATE = """
import marshal, os, sys, _signal as signal
try:
    argv, env, folder = marshal.loads(sys.stdin.buffer.read())
except (EOFError, ValueError):
    sys.exit(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
try:
    os.chdir(folder)
    os.execvpe(argv[0], argv, env)
except (OSError, ValueError) as error:
    print(f"cannot run {argv[0]} in {folder}: {getattr(error, 'strerror', error)}", file=sys.stderr)
    sys.exit(127)
"""
_OWN_SECRETS = ("DRILLYARD_INJECTOR_TOKEN", "DRILLYARD_DATABASE_URL")
_TAIL_BYTES = 16_384
_LOG_BYTES = 50_000_000
_MOST_SAVED_BYTES = 256 << 10


class Launch(Model):
    """All that is needed to run a program, with no registry and no target file."""

    argv: list[str] = Field(repr=False)
    env: dict[str, str] = Field(repr=False)
    folder: str
    secrets: tuple[str, ...] = Field(repr=False)
    inherits: bool = added(True)
    """`env` is added to the injector's own environment."""
    saved_files: dict[str, str] = added({}, repr=False)
    """By path in `folder`, in base 64: copies of the files that `argv` names."""

    @classmethod
    def of(cls, target: Registered, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Self:
        shell = {name: value for name, value in (target.environment or {}).items() if name not in _OWN_SECRETS}
        whole, inherits = {**shell, **target.live.env, **(env or {})}, target.environment is None
        return cls(argv=list(argv), env=whole, folder=folder_of(target), secrets=target.secrets, inherits=inherits)

    def with_its_files(self) -> Self:
        """Blocks. For an undo, which must run even if the target's folder is deleted first."""
        words = {word.strip("'\"") for part in self.argv for word in (part, *re.split(r"[\s;&|=]+", part))}
        folder, saved = Path(self.folder), {}
        for word in sorted(words):
            with suppress(OSError, ValueError):
                path = Path(os.path.normpath(folder / word))
                if path.is_file() and path.stat().st_size <= _MOST_SAVED_BYTES:
                    saved[str(path.relative_to(folder))] = base64.b64encode(path.read_bytes()).decode()
        return self.model_copy(update={"saved_files": saved})

    @contextmanager
    def somewhere(self) -> Iterator[Self]:
        """Itself or, if its folder is gone, the same program in a temporary folder that has the saved files."""
        if os.path.isdir(self.folder):
            yield self
            return
        with tempfile.TemporaryDirectory(prefix="drillyard-undo-") as folder:
            for name, content in self.saved_files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(base64.b64decode(content))
                Path(folder, name).chmod(0o700)
            argv = [part.replace(f"{self.folder}/", f"{folder}/") for part in self.argv]
            yield self.model_copy(update={"folder": folder, "argv": argv})

    def environment(self) -> dict[str, str]:
        inherited = os.environ.items() if self.inherits else ()
        return {name: value for name, value in inherited if name not in _OWN_SECRETS} | self.env

    def scrub(self, text: str) -> str:
        return mask(text, self.secrets)

    def last_lines(self, output: bytes) -> str:
        # Scrubbed before it is cut, or half a secret could be left at the cut.
        return "\n".join(self.scrub(output.decode(errors="replace")).strip()[-2000:].splitlines()[-15:])


def folder_of(target: Registered) -> str:
    return target.live.folder or os.getcwd()


@dataclass(frozen=True)
class Child:
    popen: subprocess.Popen[bytes]
    identity: Identity
    mark: str

    async def exit(self) -> int:
        pause = 0.002
        while (code := self.popen.poll()) is None:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.05)
        return code


def reap_later(child: Child) -> None:
    if child.popen.poll() is None:
        asyncio.get_running_loop().call_later(0.2, reap_later, child)


Record = Callable[[Identity, str], None]


def start(launch: Launch, stdout: int, stderr: int, record: Record | None = None) -> Child:
    """Blocks. The program gets a session of its own, and runs only once `record` has returned."""
    gate = [sys.executable, "-I", "-S", "-c", _GATE]
    popen = subprocess.Popen(gate, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True)
    assert popen.stdin is not None
    mark = uuid.uuid4().hex
    try:
        with popen.stdin:
            started = Identity.of(popen.pid)
            if started is None:
                raise ChildProcessError(
                    f"{sys.executable}, which Drillyard uses to launch programs, exited as soon as it was started"
                )
            if record:
                record(started, mark)
            popen.stdin.write(marshal.dumps((launch.argv, launch.environment() | {MARK: mark}, launch.folder)))
    except BaseException:
        popen.wait()
        raise
    return Child(popen, started, mark)


def open_log(path: Path) -> int:
    """Blocks. A full disk costs the log, not the restart."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return private(str(path), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    except OSError:
        return os.open(os.devnull, os.O_WRONLY)


def start_logged(launch: Launch, log: Path, record: Record | None = None) -> Child:
    """Blocks. Output goes straight to a file, so that the program does not depend on the injector."""
    descriptor = open_log(log)
    try:
        return start(launch, descriptor, descriptor, record)
    finally:
        os.close(descriptor)


def log_tail(launch: Launch, log: Path) -> str:
    """Blocks."""
    with suppress(OSError), open(log, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        if lines := launch.last_lines(file.read(_TAIL_BYTES)):
            return f"; {log} ends:\n{lines}"
    return ""


def trim_logs(folder: Path) -> None:
    """Blocks. Empties a log that has grown large, and keeps its last part beside it."""
    for log in folder.glob("*.log"):
        with suppress(OSError):
            if log.stat().st_size > _LOG_BYTES:
                with open(log, "r+b") as file:
                    file.seek(-_LOG_BYTES // 50, os.SEEK_END)
                    last = file.read(_LOG_BYTES // 50)
                    file.truncate(0)
                with open(log.with_suffix(".old"), "wb", opener=private) as file:
                    file.write(last)


class Pipe:
    """Drained until the last writer has gone, so a child left in the background neither blocks nor gets SIGPIPE."""

    def __init__(self, keep: int) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self.data, self.overflowed = bytearray(), False
        self._keep, self._open = keep, True
        asyncio.get_running_loop().add_reader(self._reader, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._reader, 1 << 20):
                self.data += chunk
                if len(self.data) > self._keep:
                    del self.data[: len(self.data) - self._keep]
                    self.overflowed = True
            else:
                asyncio.get_running_loop().remove_reader(self._reader)
                os.close(self._reader)
                self._open = False

    def finish(self) -> bytearray:
        if self._open:
            self._read()
        data, self.data, self._keep = self.data, bytearray(), 0
        return data


async def run(
    launch: Launch, timeout: float, *, keep: int = _TAIL_BYTES, whole: bool = False, record: Record | None = None
) -> bytearray:
    """The last `keep` bytes of a command's output. Raises `Unavailable` unless it exits 0 in time.

    With `whole`, more output than that is an error. A command that is cancelled or late is killed with its children.
    """
    out, err = Pipe(keep), Pipe(_TAIL_BYTES)

    def begin() -> Child:
        try:
            return start(launch, out.writer, err.writer, record)
        finally:
            os.close(out.writer)
            os.close(err.writer)

    starting = asyncio.ensure_future(asyncio.to_thread(begin))
    name = launch.scrub(launch.argv[0])
    try:
        child = await asyncio.shield(starting)
        async with asyncio.timeout(timeout):
            code = await child.exit()
    except (TimeoutError, asyncio.CancelledError) as error:
        child = await starting
        await asyncio.to_thread(identity.end, child.identity, child.mark)
        await child.exit()
        if isinstance(error, TimeoutError):
            raise Unavailable(f"{name} did not finish within {timeout:g}s") from None
        raise
    except OSError as error:
        raise Unavailable(f"{name} could not be started: {error}") from None
    finally:
        output, errors = out.finish(), err.finish()
    if code:
        said = launch.last_lines(bytes(errors or output[-_TAIL_BYTES:]))
        raise Unavailable(f"{name} {ending(code)}" + (f": {said}" if said else ""))
    if whole and out.overflowed:
        raise Unavailable(f"{name} printed more than {keep >> 20} MiB")
    return output


def ending(code: int | None) -> str:
    if code is None:
        return "ended"
    return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code}"
