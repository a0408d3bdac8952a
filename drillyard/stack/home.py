"""What a home keeps about its stack: the plan that commands write, and the processes that the supervisor records."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from drillyard.errors import Invalid
from drillyard.stack.ports import HOST
from drillyard.stack.services import PROCESSES
from drillyard.system import files
from drillyard.system.identity import Identity
from drillyard.system.locks import locked


@dataclass
class Plan:
    """Written only while the gate is held."""

    password: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    token: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    cache: str = ""
    task_queue: str = ""
    ports: dict[str, int] = field(default_factory=dict)
    target_ports: dict[str, int] = field(default_factory=dict)
    """By `TARGET/VARIABLE`."""
    wanted: list[str] = field(default_factory=list)
    opened: dict[str, str] = field(default_factory=dict)
    """The references of the targets that `up` keeps open, by name."""
    keep: bool = False

    def address(self, service: str) -> str:
        return f"{HOST}:{self.ports[service]}"

    def clear_wanted(self) -> None:
        self.wanted, self.opened, self.keep = [], {}, False


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.folder = self.root / "stack"
        self.registry = self.root / "targets"
        self.injector_state = self.folder / "injector"
        self.standalone_state = self.root / "injector"
        """That of `drillyard injector`, which may run beside the stack's own."""
        self.gate = self.folder / "gate.lock"
        """Held to join, change or stop the stack."""
        self.clients = self.folder / "clients.lock"
        """Held, shared, by every command that uses the stack."""
        self._plan = self.folder / "plan.json"

    def make(self) -> None:
        try:
            for folder in (self.root, self.folder, self.folder / "pids", self.root / "logs"):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Invalid(f"DRILLYARD_HOME: cannot create the folder {error.filename}: {error.strerror}") from None

    def exists(self) -> bool:
        return self._plan.exists()

    def plan(self) -> Plan:
        try:
            return Plan(**json.loads(self._plan.read_text()))
        except FileNotFoundError:
            return Plan()
        except (ValueError, TypeError):
            raise Invalid(f"{self._plan} is damaged. Restore it, or set DRILLYARD_HOME to another folder.") from None

    def save(self, plan: Plan) -> None:
        if not self.exists() or plan != self.plan():
            files.write(self._plan, json.dumps(asdict(plan), indent=1))

    def recorded(self, name: str) -> Identity | None:
        return Identity.read(self.folder / "pids" / name)

    def running(self, name: str) -> Identity | None:
        found = self.injector() if name == "injector" else self.recorded(name)
        return found if found and found.alive() else None

    def record(self, name: str, pid: int) -> Identity | None:
        if process := Identity.of(pid):
            files.write(self.folder / "pids" / name, str(process))
        return process

    def forget(self, name: str) -> None:
        for file in (name, f"{name}.failures"):
            (self.folder / "pids" / file).unlink(missing_ok=True)

    def failures(self, name: str) -> int:
        """How often the service has ended by itself, or could not be started."""
        try:
            return int((self.folder / "pids" / f"{name}.failures").read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def count_failure(self, name: str) -> None:
        files.write(self.folder / "pids" / f"{name}.failures", str(self.failures(name) + 1))

    def injector(self) -> Identity | None:
        """The guardian's child. Its pid file may be stale, so its command line must name this home."""
        try:
            pid = int((self.injector_state / "injector.pid").read_text())
            arguments = psutil.Process(pid).cmdline()
            ours = any(
                os.path.isabs(word) and Path(word).resolve() == self.injector_state.resolve() for word in arguments
            )
        except (OSError, ValueError, psutil.Error):
            return None
        return Identity.of(pid) if ours else None

    def unused(self) -> bool:
        """Whether nobody uses or keeps the stack. Ask only while holding the gate."""
        with locked(self.clients, wait=False) as alone:
            return alone and not self.plan().keep

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{PROCESSES[name].log_name or name}.log"

    def log_tail(self, name: str) -> str:
        log = self.log(name)
        lines = log.read_text(errors="replace").splitlines()[-12:] if log.exists() else []
        return "\n".join([f"The last lines of {log} are:", *(f"  {line[:400]}" for line in lines)])
