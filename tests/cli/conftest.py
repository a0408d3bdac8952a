import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from temporalio.client import Client

from drillyard.cli.app import run_command as main
from drillyard.stack.home import Home


@pytest.fixture
def offline(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and checks that it started no server."""
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TEMPORAL_ADDRESS", raising=False)
    monkeypatch.chdir(tmp_path)

    def run(*args, exits=0):
        monkeypatch.setattr(sys, "argv", ["drillyard", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == exits, printed.err
        assert "Traceback" not in printed.err
        assert not (tmp_path / "home" / "stack").exists()
        return printed

    return run


@pytest.fixture
def plan(yard):
    return Home(yard.home).plan()


@pytest.fixture
async def client(plan):
    """With Temporal's default converter, so plain JSON, as another SDK has it."""
    return await Client.connect(plan.address("temporal"))


@pytest.fixture
def receiver():
    """Takes webhooks. `answers` holds, by path, the statuses to give before 200."""
    seen, answers = [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = (answers.get(self.path) or [200]).pop(0)
            seen.append(SimpleNamespace(path=self.path, id=self.headers["X-Drillyard-Delivery"], body=body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{server.server_port}",
            answers=answers,
            at=lambda path: [each for each in seen if each.path == path],
        )
        server.shutdown()
