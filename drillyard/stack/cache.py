"""The per-user cache of server programs, which every home shares."""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from drillyard.errors import Unavailable

COMPLETE = ".complete"


@dataclass(frozen=True)
class Package:
    name: str
    spec: str
    """A conda-forge match spec, solved where there are no pins."""
    program: str = ""
    """The server's file name."""
    from_system: bool = False
    """Whether a copy on PATH, or the distribution's package of the program's name, will do as well."""

    def on_path(self) -> str | None:
        return shutil.which(self.program) if self.from_system else None

    @property
    def pins(self) -> dict[str, str]:
        """SHA-256 by file name, for the package and all that it needs. Only linux-64 is pinned."""
        if (sys.platform, os.uname().machine) != ("linux", "x86_64"):
            return {}
        return dict(tomllib.loads(Path(__file__).with_name("pins.toml").read_text()).get(self.name, {}))

    def prefix(self, cache: Path) -> Path:
        digest = hashlib.sha256(repr((self.spec, sorted(self.pins.items()))).encode()).hexdigest()
        return cache / f"{self.name}-{digest[:12]}"


PACKAGES = {
    "temporal": Package("temporal", "temporalio-cli >=1.7,<2", "temporal"),
    "postgres": Package("postgres", "postgresql 18.*", "postgres"),
    "nats": Package("nats", "nats-server >=2.9", "nats-server", from_system=True),
}


def cache_folder(configured: Path | None = None) -> Path:
    """Root's is outside its home, because PostgreSQL then runs as another user, who must reach the programs."""
    default = Path("/var/cache/drillyard") if os.geteuid() == 0 else platformdirs.user_cache_path("drillyard")
    folder = Path(configured or os.environ.get("DRILLYARD_CACHE") or default).absolute()
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
    except OSError as error:
        raise Unavailable(
            f"cannot create the cache folder {folder}: {error.strerror}. "
            "Set DRILLYARD_CACHE to a folder that you can write to."
        ) from None
    return folder


def installed(package: Package, cache: Path) -> Path:
    """The package's folder of programs, fetched first if necessary. Any number of processes may ask at once."""
    prefix = package.prefix(cache)
    if not (prefix / COMPLETE).exists():
        # In a process of its own, for its umask, and to keep the installer's threads out of this one.
        command = [sys.executable, "-P", "-m", "drillyard.stack.fetching", package.name, package.spec, str(cache)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, umask=0o022)
        if not (prefix / COMPLETE).exists():
            raise Unavailable(f"cannot download {package.name}: {done.stdout.strip() or 'it was interrupted'}")
    return prefix / "bin"


def server_program(name: str, cache: Path) -> Path:
    """The program of `temporal`, `postgres` or `nats`."""
    package = PACKAGES[name]
    return Path(package.on_path() or installed(package, cache) / package.program).absolute()
