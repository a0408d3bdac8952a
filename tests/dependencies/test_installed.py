"""The program works with the installed versions of its dependencies. .ci/lowest runs this with the lowest ones."""

import os
import pty
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from typer.main import get_command
from typer.testing import CliRunner

from drillyard.cli.app import build
from support.shop import LOSE_A_REPLY, stage

IMPORT_EVERY_MODULE = """
import importlib, pkgutil, drillyard
for module in pkgutil.walk_packages(drillyard.__path__, "drillyard."):
    if not module.name.endswith(".__main__"):
        print(importlib.import_module(module.name).__name__)
"""


def test_every_module_imports():
    done = subprocess.run([sys.executable, "-c", IMPORT_EVERY_MODULE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "drillyard.targets.procurement.coordinator" in done.stdout.split()


def command_lines(command, words=()):
    yield words
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, (*words, name))


def test_every_command_prints_its_help():
    app = build()
    lines = list(command_lines(get_command(app)))
    assert ("schedule", "add") in lines
    for words in lines:
        done = CliRunner().invoke(app, [*words, "--help"], prog_name="drillyard", catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert done.output.startswith(" ".join(["Usage: drillyard", *words]))


@contextmanager
def span_collector():
    """Yields the collector's URL and the bodies that it has received."""
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()


def run_on_a_terminal(arguments, env):
    """Returns the exit code, and all that the command wrote."""
    screen, (reader, terminal) = bytearray(), pty.openpty()
    command, env = [sys.executable, "-m", "drillyard", *arguments], {**env, "TERM": "xterm-256color"}
    process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=terminal, stderr=terminal)
    os.close(terminal)
    try:
        # On Linux, reading fails once the command has closed the terminal.
        with suppress(OSError):
            while chunk := os.read(reader, 65536):
                screen.extend(chunk)
        return process.wait(), screen.decode()
    finally:
        process.kill()
        os.close(reader)


def test_a_drill_shows_progress_writes_a_report_and_exports_spans(own_yard, shop, tmp_path):
    shop.make("retrying")
    drill, report = shop.drill(stage(LOSE_A_REPLY, duration="3s")), tmp_path / "report.html"

    with span_collector() as (url, bodies):
        env = {**own_yard.env, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        code, screen = run_on_a_terminal(["run", drill, "--report", report], env)

    assert code == 1, screen
    assert "━" in screen, "no progress bar was drawn"
    [charged_twice] = [order for order, charges in shop.charges().items() if charges > 1]
    assert charged_twice in report.read_text()
    assert "<svg" in report.read_text()
    assert b"drill shop-drill" in b"".join(bodies)
