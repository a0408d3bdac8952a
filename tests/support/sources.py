"""A pytest plugin: readers of sources, and the MySQL and MariaDB servers that they read."""

import contextlib
import getpass
import subprocess

import pymysql
import pytest
from aiohttp import web

from drillyard.activities.sources import reader as reader_module
from drillyard.activities.sources.reader import Reader
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target
from support.brokers import listening
from support.programs import program
from support.servers import free_port

NOON = 1772366400


async def _no_injector(*_):
    raise AssertionError("this source should be read by the worker")


async def rows(reader, section, name):
    return (await reader.read(section, name)).rows


@pytest.fixture
async def reader(monkeypatch):
    monkeypatch.setattr(reader_module, "PROBE_TIMEOUT", 60)
    opened = []

    def reader(on_host=_no_injector, variables=None, **sections):
        registered = resolve(Target.model_validate({"name": "shop", **sections}), variables or {})
        opened.append(Reader(registered, on_host, NOON))
        return opened[-1]

    yield reader
    for each in opened:
        await each.aclose()


@pytest.fixture
async def serve():
    """Starts an HTTP server with one handler, and gives its URL."""
    async with contextlib.AsyncExitStack() as stack:

        async def serve(handler):
            runner, port = web.ServerRunner(web.Server(handler)), free_port()
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", port).start()
            return f"http://127.0.0.1:{port}"

        yield serve


@contextlib.contextmanager
def running_mysql(folder, kind):
    """`kind` is mariadbd or mysqld. Gives the URL of the empty database `shop`, and a connection to it."""
    port, common = free_port(), ["--no-defaults", f"--datadir={folder / 'data'}", f"--user={getpass.getuser()}"]
    if kind == "mysqld":
        install, own = [program(kind), *common, "--initialize-insecure"], ["--mysqlx=off"]
    else:
        program("my_print_defaults")  # The installer needs it.
        install, own = [program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal"], []
    subprocess.run(install, check=True, capture_output=True)
    places = [f"--port={port}", "--bind-address=127.0.0.1", "--socket=socket", "--pid-file=pid"]
    with (
        listening([program(kind), *common, *places, *own], port, folder),
        pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as connection,
    ):
        for host in "localhost", "127.0.0.1":
            connection.query(f"create user app@'{host}' identified by 'p@ss word'")
            connection.query(f"grant all on shop.* to app@'{host}'")
        connection.query("create database shop")
        connection.query("use shop")
        yield f"mysql://app:p%40ss%20word@127.0.0.1:{port}/shop", connection
