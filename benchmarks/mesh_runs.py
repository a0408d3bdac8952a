"""What the benchmarks of the reference mesh share: a local stack, runs through the command line, and a log of them."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HARDENED, NAIVE = "procurement", "procurement-naive"
_thread = threading.local()


def drillyard(*arguments):
    command = [sys.executable, "-m", "drillyard", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | getattr(_thread, "env", {}))


def services():
    return {service["name"]: service["pid"] for service in json.loads(drillyard("ps", "--json").stdout)["services"]}


@contextlib.contextmanager
def stack():
    """The stack of DRILLYARD_HOME. One that was up before stays up."""
    was_up = bool(services().get("worker"))
    if (started := drillyard("up")).returncode:
        sys.exit(started.stderr)
    try:
        yield
    finally:
        if not was_up:
            drillyard("down")


def on_stacks(count, chores):
    """Shares the chores among so many stacks, each in a temporary home."""
    waiting = queue.SimpleQueue()
    for chore in [*chores, *[None] * count]:
        waiting.put(chore)

    def work(number):
        # Starting a mesh takes both cores, so they do not all start together.
        time.sleep(20 * number)
        with tempfile.TemporaryDirectory() as folder:
            # PostgreSQL runs as another user when this is root.
            Path(folder).chmod(0o711)
            _thread.env = {"DRILLYARD_HOME": str(Path(folder, "home"))}
            with stack():
                while chore := waiting.get():
                    chore()

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def run(drill, target, settings=None, overrides=()):
    """The result, with the `seconds` that the command took."""
    changes = [*overrides, *(f"target_settings.{key}={json.dumps(value)}" for key, value in (settings or {}).items())]
    began = time.monotonic()
    done = drillyard("run", drill, "--target", target, "--json", *(f"--set={change}" for change in changes))
    if done.returncode == 2 or not done.stdout.strip():
        sys.exit(f"{drill} on {target} did not run:\n{done.stderr}")
    return {**json.loads(done.stdout), "seconds": time.monotonic() - began}


class Log:
    """Results by name. With a file, a benchmark that was interrupted goes on where it stopped."""

    def __init__(self, path: Path | None):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._results = dict(map(json.loads, lines))

    def once(self, name, produce):
        if name not in self._results:
            self._results[name] = produce()
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps([name, self._results[name]]), file=file)
        return self._results[name]
