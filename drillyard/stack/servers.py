"""How Temporal, PostgreSQL and NATS are started."""

import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import psutil

from drillyard.errors import Unavailable
from drillyard.stack.cache import server_program
from drillyard.stack.ports import HOST
from drillyard.system.locks import locked

ROLE = DATABASE = "drillyard"
SEARCH_ATTRIBUTES = ("DrillyardDrill", "DrillyardTarget", "DrillyardVerdict")

# Without these the development server rounds timers up to a second, and an activity's round trip takes 100 ms.
_TEMPORAL_CONFIG = (
    "history.transferProcessorMaxPollRPS=1000",
    "history.timerProcessorMaxPollRPS=1000",
    "history.visibilityProcessorMaxPollRPS=1000",
    'history.timerProcessorMaxTimeShift="10ms"',
)
_POSTGRES_CONFIG = (
    f"listen_addresses={HOST}",
    "unix_socket_directories=",
    "max_connections=300",
    "shared_buffers=64MB",
    "dynamic_shared_memory_type=mmap",  # A killed server then leaves nothing in /dev/shm.
    "io_method=sync",
    "log_min_error_statement=panic",  # A failed statement may hold a target's secret.
)


@dataclass(frozen=True)
class Launch:
    command: list[str]
    folder: Path
    env: dict[str, str] = field(default_factory=dict, repr=False)
    user: pwd.struct_passwd | None = None

    def start(self, output: IO[bytes] | int, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C at the terminal does not reach it."""
        return subprocess.Popen(
            self.command,
            cwd=self.folder,
            env=self.env,
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            user=self.user.pw_uid if self.user else None,
            group=self.user.pw_gid if self.user else None,
            extra_groups=[] if self.user else None,
        )

    def run_to_end(self, text: str = "") -> None:
        try:
            process = self.start(subprocess.PIPE, subprocess.PIPE)
        except PermissionError:
            raise Unavailable(
                f"PostgreSQL refuses to run as root, so Drillyard runs it as the user `nobody`. "
                f"That user cannot run {self.command[0]}. "
                "Set DRILLYARD_CACHE to a folder that any user can enter."
            ) from None
        output, _ = process.communicate(text.encode())
        if process.returncode:
            raise Unavailable(f"{self.command[0]} failed: {output.decode(errors='replace').strip()}")


def temporal(cache: Path, folder: Path, port: int, ui_port: int | None = None) -> Launch:
    folder.mkdir(exist_ok=True)
    command = [str(server_program("temporal", cache)), "server", "start-dev", "--ip", HOST, "--port", str(port)]
    command += ["--db-filename", "temporal.db", "--log-level", "error", "--disable-config-file"]
    command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"]
    command += ["--ui-port", str(ui_port)] if ui_port else ["--headless"]
    command += [f"--dynamic-config-value={value}" for value in _TEMPORAL_CONFIG]
    command += [f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES]
    return Launch(command, folder, {"HOME": str(folder)})


def nats(cache: Path, folder: Path, port: int) -> Launch:
    folder.mkdir(exist_ok=True)
    program = server_program("nats", cache)
    return Launch(
        [str(program), "--addr", HOST, "--port", str(port), "--jetstream", "--store_dir", str(folder)], folder
    )


def postgres(cache: Path, folder: Path, port: int, password: str) -> Launch:
    """Makes the data folder first, if there is none."""
    program = server_program("postgres", cache)
    if not folder.exists():
        draft = folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(_template(program), draft, copy_function=shutil.copy)
        _give_to_postgres_user(draft)
        quoted = password.replace("'", "''")
        _single_user(program, draft, f"ALTER ROLE {ROLE} PASSWORD '{quoted}'")
        draft.rename(folder)
    _disown_stale_lock(folder / "postmaster.pid")
    options = [f"--{setting}" for setting in (f"port={port}", *_POSTGRES_CONFIG)]
    return Launch([str(program), "-D", _reachable(folder), *options], folder, user=_postgres_user())


def postgres_url(port: int, password: str, database: str = DATABASE) -> str:
    return f"postgresql://{ROLE}:{password}@{HOST}:{port}/{database}?sslmode=disable"


def _template(program: Path) -> Path:
    """An empty cluster, kept in the cache: copying one is several times quicker than initdb."""
    prefix = program.parents[1]
    template = prefix / "template"
    with locked(prefix / "template.lock"):
        if not template.exists():
            draft = template.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(mode=0o700)
            _give_to_postgres_user(draft)
            options = ["--auth=reject", "--encoding=UTF8", "--no-locale", "--wal-segsize=1", "--no-sync"]
            command = [str(program.with_name("initdb")), "-D", str(draft), "-U", ROLE, *options]
            Launch(command, prefix, {"TZ": "UTC"}, _postgres_user()).run_to_end()
            (draft / "pg_hba.conf").write_text(f"host all all {HOST}/32 scram-sha-256\n")
            _single_user(program, draft, f"CREATE DATABASE {DATABASE} STRATEGY FILE_COPY")
            draft.rename(template)
    return template


def _single_user(program: Path, data: Path, statement: str) -> None:
    options = ["-F", "--exit_on_error=on", "--log_min_error_statement=panic", "--shared_buffers=1MB"]
    command = [str(program), "--single", "-D", _reachable(data), *options, "postgres"]
    Launch(command, data, user=_postgres_user()).run_to_end(f"{statement}\n")


def _postgres_user() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _give_to_postgres_user(folder: Path) -> None:
    if user := _postgres_user():
        for path in (folder, *folder.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid)


def _reachable(data: Path) -> str:
    """A path to the data that PostgreSQL's user can follow, even if the folders above it are closed to that user.

    The process enters the folder while it is still root, and /proc then leads straight there.
    """
    return "/proc/self/cwd" if _postgres_user() and Path("/proc/self").exists() else str(data)


def _disown_stale_lock(lock: Path) -> None:
    """After a crash, PostgreSQL will not start if the pid in its lock file is a zombie's or has been reused.

    It disregards its parent's pid, and still checks that no old backend holds the shared memory named in the file.
    """
    try:
        pid, rest = lock.read_text().split("\n", 1)
        holder = psutil.Process(int(pid))
        if holder.status() == psutil.STATUS_ZOMBIE or holder.name() != "postgres":
            lock.write_text(f"{os.getpid()}\n{rest}")
    except (FileNotFoundError, psutil.Error):
        return
    except ValueError:
        lock.unlink()  # The server was killed as it wrote the file.
