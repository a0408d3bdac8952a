"""A pytest plugin: the `drillyard` command, on a local stack in a home of its own."""

import json
import os
import subprocess
import sys
import tempfile

import pytest

from support.waiting import until


class Yard:
    def __init__(self, home):
        self.home = home
        dropped = ("TEMPORAL_", "OTEL_", "PYTHONDONTWRITEBYTECODE")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.env = {**kept, "DRILLYARD_HOME": str(home)}
        self._started = []

    def start(self, *args, env=None, cwd=None):
        """Starts a command, for `finish` to end. Its output goes to files, so that it never waits for a reader."""
        out, err = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        process = subprocess.Popen(
            [sys.executable, "-m", "drillyard", *map(str, args)],
            env={**self.env, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        process.files = out, err
        self._started.append(process)
        return process

    def finish(self, process, exits=0):
        """`exits` is a code, several, or None for any."""
        process.wait(220)
        texts = []
        for file in process.files:
            with file:
                file.seek(0)
                texts.append(file.read())
        done = subprocess.CompletedProcess(process.args, process.returncode, *texts)
        allowed = [exits] if isinstance(exits, int) else exits
        assert allowed is None or done.returncode in allowed, f"exit {done.returncode}\n{done.stderr}\n{done.stdout}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run(self, *args, exits=0, env=None, cwd=None):
        return self.finish(self.start(*args, env=env, cwd=cwd), exits)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def services(self):
        return {service["name"]: service for service in self.json("ps")["services"]}

    def pid(self, name):
        return until(lambda: self.services().get(name, {}).get("pid"), f"the service {name}")

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        self.run("down", exits=None)


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    """Up, and shared by the tests of one process: leave its services as you found them."""
    shared = Yard(tmp_path_factory.mktemp("yard"))
    try:
        shared.run("up")
        yield shared
    finally:
        shared.close()


@pytest.fixture
def own_yard(tmp_path):
    """Not up yet."""
    own = Yard(tmp_path / "home")
    yield own
    own.close()
