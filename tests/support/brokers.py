"""A pytest plugin: Redis, RabbitMQ, and the Kafka cluster that librdkafka has built in."""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import confluent_kafka
import pytest

from drillyard.stack import ports
from support.programs import program
from support.servers import Server, free_port
from support.waiting import until


@contextlib.contextmanager
def listening(command, port, folder, **environment):
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        until(lambda: ports.accepts(port) or process.poll() is not None, f"{command[0]} to listen", within=200)
        assert process.poll() is None, (folder / "log").read_text()
        yield Server(port)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def running_redis(folder, *, tls=()):
    """`tls` is a certificate and its key."""
    port = free_port()
    options = ["--port", str(port)]
    if tls:
        options = ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
        options += ["--tls-cert-file", tls[0], "--tls-key-file", tls[1]]
    return listening([program("redis-server"), "--bind", "127.0.0.1", "--save", "", *options], port, folder)


@contextlib.contextmanager
def running_rabbitmq(folder):
    """The user and the password are `guest`."""
    port, names, programs = free_port(), free_port(), program("rabbitmq-server").parent
    environment = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "ERL_EPMD_PORT": str(names),
        "RABBITMQ_NODENAME": "drills@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODE_PORT": str(port),
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_MNESIA_BASE": str(folder),
        "RABBITMQ_LOG_BASE": str(folder),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
    }
    # Erlang's name server would otherwise be started as a daemon, and outlive the tests.
    with (
        listening([programs / "epmd", "-port", str(names), "-address", "127.0.0.1"], names, folder),
        listening([programs / "rabbitmq-server"], port, folder, **environment) as server,
    ):
        yield server


@contextlib.contextmanager
def running_kafka(brokers=3):
    owner = confluent_kafka.Producer({"test.mock.num.brokers": brokers, "log_level": 3})
    try:
        yield Server(owner.list_topics(timeout=60).brokers[1].port)
    finally:
        owner.close()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with running_kafka() as server:
        yield server


def _wait_until_unused(path):
    with open(path) as users:
        fcntl.flock(users, fcntl.LOCK_EX)


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory, pytestconfig):
    """It is slow to start, so the test processes share one. Its owner waits for the others before it ends it."""
    stem = Path(tempfile.gettempdir(), f"drillyard-tests-{os.environ.get('PYTEST_XDIST_TESTRUNUID', os.getpid())}")
    # A fixture ends within the last test, and there the wait would keep the others from running theirs.
    pytestconfig.add_cleanup((stack := contextlib.ExitStack()).close)
    with open(f"{stem}.rabbitmq", "a+") as port, open(f"{stem}.users", "w") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        fcntl.flock(port, fcntl.LOCK_EX)
        try:
            port.seek(0)
            if not ((number := int(port.read() or 0)) and ports.accepts(number)):
                number = stack.enter_context(running_rabbitmq(tmp_path_factory.mktemp("rabbitmq"))).port
                stack.callback(_wait_until_unused, users.name)
                port.truncate(0)
                print(number, file=port, flush=True)
        finally:
            fcntl.flock(port, fcntl.LOCK_UN)
        yield Server(number)
