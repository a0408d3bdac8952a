"""A pytest plugin: real PostgreSQL, NATS and Temporal servers, each started once for a test process."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass

import pytest

from drillyard.stack import ports, servers
from drillyard.stack.cache import cache_folder
from support.programs import program
from support.waiting import until


def free_port():
    """Never the same twice, in any test process, and never one that an outgoing connection could take."""
    return ports.pick(cache_folder())


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"


@dataclass(frozen=True)
class Postgres(Server):
    """The role is `drillyard`, a superuser. The databases `drillyard` and `postgres` exist."""

    password: str

    @property
    def dsn(self):
        return f"postgresql://drillyard:{self.password}@{self.address}/drillyard"


@dataclass(frozen=True)
class Nats(Server):
    @property
    def url(self):
        return f"nats://{self.address}"


@contextlib.contextmanager
def _running(launch, ready, stop=signal.SIGKILL):
    log = launch.folder.with_suffix(".log")
    deadline = time.monotonic() + 120
    with log.open("ab") as output:
        process, starts = launch.start(output), 1
        try:
            while not ready():
                assert time.monotonic() < deadline, log.read_text()
                if process.poll() is not None:
                    # Temporal picks its inner ports itself, and can lose one to another process.
                    assert starts < 3, log.read_text()
                    process, starts = launch.start(output), starts + 1
                time.sleep(0.05)
            yield
        finally:
            process.send_signal(stop)
            process.wait()


def _succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


@contextlib.contextmanager
def running_postgres(folder):
    server = Postgres(free_port(), secrets.token_hex(12))
    launch = servers.postgres(cache_folder(), folder / "postgres", server.port, server.password)

    def ready():
        return _succeeds(program("pg_isready"), "-d", server.dsn)

    with _running(launch, ready, signal.SIGQUIT):
        yield server


@contextlib.contextmanager
def running_postgres_with_tls(folder, certificate, key):
    with running_postgres(folder) as server:

        def ask(*statements, settings=""):
            words = [word for it in statements for word in ("-c", it)]
            return subprocess.run(
                [program("psql"), "-XAt", server.dsn + settings, *words], capture_output=True, text=True
            )

        data = folder / "postgres"
        for source, name in (certificate, "server.crt"), (key, "server.key"):
            os.chown(copy := shutil.copy(source, data / name), data.stat().st_uid, -1)
            os.chmod(copy, 0o600)
        ask("alter system set ssl = on", "select pg_reload_conf()")
        until(lambda: ask("select 1", settings="?sslmode=require").returncode == 0, "PostgreSQL to offer TLS")
        yield server


@contextlib.contextmanager
def running_nats(folder):
    server = Nats(free_port())
    with _running(servers.nats(cache_folder(), folder / "nats", server.port), lambda: ports.accepts(server.port)):
        yield server


@contextlib.contextmanager
def running_temporal(folder):
    server = Server(free_port())

    def ready():
        return ports.accepts(server.port) and _succeeds(
            program("temporal"), "workflow", "count", "--address", server.address, "--disable-config-env"
        )

    with _running(servers.temporal(cache_folder(), folder / "temporal", server.port), ready):
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with running_temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server
