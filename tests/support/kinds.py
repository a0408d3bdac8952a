"""What the contract tests of jobs, sources and probes run against: real servers, and a real injector."""

import contextlib
import subprocess

import httpx
from aiohttp import web

from drillyard.spec.kinds import RunsOn
from support.injector import Bench, Host, eventually
from support.programs import program
from support.servers import free_port
from support.waiting import until


@contextlib.contextmanager
def running_prometheus(folder):
    url = f"http://127.0.0.1:{free_port()}"
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")

    def ready():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/-/ready", trust_env=False).is_success

    command = [program("prometheus"), f"--web.listen-address={url.removeprefix('http://')}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            until(ready, "Prometheus")
            yield url
        finally:
            server.kill()


class Setup:
    """Given to a kind's example. What the example starts through it is stopped when the test ends."""

    def __init__(self, request, folder):
        self.folder = folder
        self.stack = contextlib.AsyncExitStack()
        self.fixture = request.getfixturevalue

    async def http_server(self, handler):
        runner, port = web.ServerRunner(web.Server(handler)), free_port()
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return f"http://127.0.0.1:{port}"

    async def bench(self, runs_on, *, injector_up=True):
        """A kind that says it runs on the worker gets no injector, so it fails if it does need one."""
        bench = Bench(Host(self.folder), self.folder)
        self.stack.callback(bench.host.close)
        self.stack.push_async_callback(bench.close)
        if injector_up and runs_on is RunsOn.INJECTOR:
            bench.host.start()
            await eventually(bench.client.status)
        return bench
