"""The injector's folder. Everything here blocks."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class State:
    root: Path

    @property
    def journal(self) -> Path:
        """One file for each undo that has not yet succeeded."""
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
    def endpoint(self) -> Path:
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
