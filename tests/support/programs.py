"""Real programs for tests: from the stack's own cache, from conda-forge, or from the system."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from drillyard.stack.cache import PACKAGES, Package, cache_folder, installed, server_program
from drillyard.system.locks import locked

_WITH_POSTGRES = {"postgres", "psql", "pgbench", "pg_dump", "pg_isready", "openssl"}
_CONDA = {
    "actionlint": "actionlint",
    "docker-compose": "docker-compose",
    "grpcurl": "grpcurl",
    "prometheus": "prometheus",
    "rabbitmq-server": "rabbitmq-server",
    "redis-cli": "redis-server",
    "redis-server": "redis-server",
}
_LARGE = {
    "etcd": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "mysqld": "mysql-server",
    "podman": "podman",
}
"""Only the tests with the marker `frameworks` need these."""
_DEBIAN = {
    "amqp-publish": "amqp-tools",
    "amqp-consume": "amqp-tools",
    "chromium": "chromium",
    "curl": "curl",
    "gcc": "build-essential",
    "ip": "iproute2",
    "kcat": "kcat",
    "mariadb-install-db": "mariadb-server-core",
    "mariadbd": "mariadb-server-core",
    "my_print_defaults": "mariadb-client",
    "nsenter": "util-linux",
    "spin": "spin",
    "unshare": "util-linux",
}
_FOR_BENCHMARKS = {"h2load": "nghttp2-client", "haproxy": "haproxy", "nghttpd": "nghttp2-server"}


def program(name):
    cache = cache_folder()
    if name in ("temporal", "nats-server"):
        return server_program(name.removesuffix("-server"), cache)
    if name in _WITH_POSTGRES:
        return installed(PACKAGES["postgres"], cache) / name
    if package := (_CONDA | _LARGE).get(name):
        return installed(Package(package, package), cache) / name
    if not _on_path(name):
        _install((_DEBIAN | _FOR_BENCHMARKS)[name])
    return Path(_on_path(name))


def _on_path(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")


def _install(package):
    """Only where no password is needed for it, as in a container or on a CI runner."""
    as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    script = f"apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {package}"
    with locked(Path(tempfile.gettempdir(), f"drillyard-tests-apt-{os.geteuid()}.lock")):
        done = subprocess.run(["env", *as_root, "sh", "-c", script], capture_output=True, text=True)
    if done.returncode:
        raise LookupError(f"this test needs the system package {package}, which you must install: {done.stderr[-300:]}")


if __name__ == "__main__":
    # Fetches everything ahead, so that no test's time limit includes a download.
    for each in ("temporal", "postgres", "nats-server", *_CONDA, *_DEBIAN):
        program(each)
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from support.environments import python_with

    for each in ("sdks", "mcp-1", "autogen"):
        python_with(each)
