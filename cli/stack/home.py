"""What a home keeps about its stack: the plan that commands write, and the processes that the supervisor records."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from drillyard.cli.stack.locks import locked
from drillyard.cli.stack.ports import HOST
from drillyard.errors import Invalid

# The guardian runs the injector, so the stack starts and stops the guardian alone.
CORE = ("temporal", "worker", "guardian", "postgres")
SERVICES = (*CORE, "nats")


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

    def want_nothing(self) -> None:
        self.wanted, self.opened, self.keep = [], {}, False


@dataclass(frozen=True)
class Running:
    """A process, told apart from any later one with its pid."""

    pid: int
    birth: str
    exits: int = 0
    """How often the service has ended by itself before."""

    @classmethod
    def of(cls, pid: int, exits: int = 0) -> "Running":
        return cls(pid, _birth(pid) or "", exits)

    def alive(self) -> bool:
        return _birth(self.pid) == self.birth


def _birth(pid: int) -> str | None:
    """None once the process has ended. On Linux it is read from /proc, where a step of the clock cannot change it."""
    try:
        if not psutil.LINUX:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        # A zombie with threads is still on its way out, and holds its ports and locks.
        if fields[0] in (b"Z", b"X") and int(fields[17]) <= 1:
            return None
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{int(fields[19])}"
    except (OSError, IndexError, psutil.Error):
        return None


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.folder = self.root / "stack"
        self.registry = self.root / "targets"
        self.injector_state = self.folder / "injector"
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
            raise Invalid(f"DRILLYARD_HOME: cannot make {error.filename}: {error.strerror}") from None

    def exists(self) -> bool:
        return self._plan.exists()

    def plan(self) -> Plan:
        try:
            return Plan(**json.loads(self._plan.read_text()))
        except FileNotFoundError:
            return Plan()
        except (ValueError, TypeError):
            raise Invalid(f"{self._plan} is damaged: restore it, or use another DRILLYARD_HOME") from None

    def save(self, plan: Plan) -> None:
        if not self.exists() or plan != self.plan():
            _replace(self._plan, asdict(plan), durable=True)  # It holds the only copy of the database's password.

    def recorded(self, name: str) -> Running | None:
        try:
            return Running(**json.loads((self.folder / "pids" / name).read_text()))
        except (FileNotFoundError, ValueError):
            return None

    def running(self, name: str) -> Running | None:
        found = self.injector() if name == "injector" else self.recorded(name)
        return found if found and found.alive() else None

    def record(self, name: str, process: Running) -> None:
        _replace(self.folder / "pids" / name, asdict(process), durable=False)

    def forget(self, name: str) -> None:
        (self.folder / "pids" / name).unlink(missing_ok=True)

    def injector(self) -> Running | None:
        """The guardian's child. Its pid file may be stale, so its command line must name this home."""
        try:
            pid = int((self.injector_state / "injector.pid").read_text())
            arguments = psutil.Process(pid).cmdline()
            ours = any(
                os.path.isabs(word) and Path(word).resolve() == self.injector_state.resolve() for word in arguments
            )
        except (OSError, ValueError, psutil.Error):
            return None
        return Running.of(pid) if ours else None

    def unattended(self) -> bool:
        """Whether nobody uses or keeps the stack. Ask only while holding the gate."""
        with locked(self.clients, wait=False) as alone:
            return alone and not self.plan().keep

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{'injector' if name == 'guardian' else name}.log"

    def log_tail(self, name: str) -> str:
        log = self.log(name)
        lines = log.read_text(errors="replace").splitlines()[-12:] if log.exists() else []
        return "\n".join([f"the end of {log}:", *(f"  {line[:400]}" for line in lines)])


def _replace(path: Path, content: object, *, durable: bool) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(content, draft, indent=1)
        if durable:
            draft.flush()
            os.fsync(draft.fileno())
    os.replace(draft.name, path)
