"""The injector's folder, and writes to it that survive a crash. Everything here blocks."""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DRAFT = ".draft"


@dataclass(frozen=True)
class State:
    root: Path

    @property
    def journal(self) -> Path:
        """One file for each undo that is still owed."""
        return self.root / "journal"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def targets(self) -> Path:
        return self.root / "targets"

    @property
    def processes(self) -> Path:
        return self.root / "processes"

    @property
    def claims(self) -> Path:
        return self.root / "claims.json"

    @property
    def halted(self) -> Path:
        return self.root / "halted"

    @property
    def pid(self) -> Path:
        return self.root / "injector.pid"

    @property
    def identity(self) -> Path:
        return self.root / "injector.id"

    @property
    def door(self) -> Path:
        """The loopback address and the token by which `sweep` reaches a live injector."""
        return self.root / "injector.door"

    def logs(self, target: str) -> Path:
        return self.root / "logs" / target

    def prepare(self) -> None:
        for folder in (self.root, self.journal, self.runs, self.targets, self.processes, self.root / "logs"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def try_lock(self, role: str) -> int | None:
        """The descriptor that holds the lock, which ends with its process, or None if another has it."""
        descriptor = os.open(self.root / f"{role}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor


def private(path: str, flags: int) -> int:
    """An opener for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def write(path: Path, text: str) -> None:
    """On return the whole text is on disk. On an error the file is as it was."""
    draft = path.with_name(path.name + DRAFT)
    try:
        with open(draft, "w", encoding="utf-8", opener=private) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise
    _sync(path.parent)


def rewrite(path: Path, text: str) -> None:
    """`write`, but on a full disk it reuses the block that the file already has. Readers ignore trailing spaces."""
    try:
        write(path, text)
    except OSError as error:
        try:
            with open(path, "r+b", buffering=0) as file:
                file.write(text.encode().ljust(os.fstat(file.fileno()).st_size))
                os.fsync(file.fileno())
        except OSError:
            raise error from None


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
