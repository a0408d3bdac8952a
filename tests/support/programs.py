"""Real programs for tests: from the stack's own cache, from conda-forge, or from the system."""

import shutil
from pathlib import Path

from drillyard.cli.stack.cache import PACKAGES, Package, cache_folder, installed, server_program

_WITH_POSTGRES = {"postgres", "psql", "pgbench", "pg_dump", "pg_isready", "openssl"}
_CONDA = {
    "actionlint": "actionlint",
    "docker-compose": "docker-compose",
    "k6": "k6",
    "prometheus": "prometheus",
    "redis-cli": "redis-server",
    "redis-server": "redis-server",
}


def program(name):
    cache = cache_folder()
    if name in ("temporal", "nats-server"):
        return server_program(name.removesuffix("-server"), cache)
    if name in _WITH_POSTGRES:
        return installed(PACKAGES["postgres"], cache) / name
    if name in _CONDA:
        return installed(Package(_CONDA[name], _CONDA[name]), cache) / name
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if found is None:
        raise LookupError(f"this test needs {name} on PATH; .ci/run lists the system packages to install")
    return Path(found)
