"""The injector's folder. Everything here blocks."""

import fcntl
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from drillyard.system import files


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

    @property
    def trust(self) -> Path:
        """The private certificate authority, and what each open target's programs are told."""
        return self.root / "trust"

    @property
    def recordings(self) -> Path:
        """One folder for each exploration, with the replies of its models."""
        return self.root / "recordings"

    def launcher_settings(self, target: str) -> Path:
        return self.trust / f"{target}.launcher"

    def salt(self) -> bytes:
        """It keeps the digests in evidence from being guessed, and must outlast a restart in mid-run."""
        if not (path := self.trust / "salt").exists():
            files.write(path, secrets.token_hex(16))
        return path.read_bytes()

    @property
    def all_logs(self) -> Path:
        return self.root / "logs"

    def logs(self, target: str) -> Path:
        return self.all_logs / target

    def prepare(self) -> None:
        for folder in (
            self.root,
            self.journal,
            self.runs,
            self.targets,
            self.processes,
            self.trust,
            self.all_logs,
        ):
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
