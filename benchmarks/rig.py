"""A local stack, the tests' shop, and a bystander process by which a fault can be seen from outside."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from drillyard.stack.home import Home
from support.shop import Shop
from support.yard import Yard

PAUSE = {"kind": "pause", "process": "bystander"}
MARK = {"kind": "command", "name": "mark"}


class Rig:
    def __init__(self, folder, bystander):
        self.yard, self.home, self.shop = Yard(folder / "home"), Home(folder / "home"), Shop(folder / "shop")
        self._bystander = psutil.Process(bystander)
        (self.shop.folder / "bystander.pid").write_text(str(bystander))
        self.shop.target["processes"]["bystander"] = {"pidfile": "bystander.pid"}
        mark = {"inject": ["touch", "marked"], "undo": ["rm", "-f", "marked"], "verify": ["test", "-e", "marked"]}
        self.shop.target["commands"] = {"mark": mark}

    def up(self):
        self.yard.run("up", "--target", self.shop.target_file())

    def paused(self):
        return self._bystander.status() == psutil.STATUS_STOPPED

    def marked(self):
        return (self.shop.folder / "marked").exists()

    def pid(self, name):
        process = self.home.running(name)
        return process and process.pid

    def send(self, name, number):
        """Signals a service, and for PostgreSQL its backends too. Gives the pids that it reached."""
        pids = [pid] if (pid := self.pid(name)) else []
        if pids and name == "postgres":
            with contextlib.suppress(psutil.NoSuchProcess):
                pids += [child.pid for child in psutil.Process(pid).children()]
        return signal_all(pids, number)


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    return pids


def seconds_until(condition, within=120):
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > within:
            raise TimeoutError(f"waited {within} s")
        time.sleep(0.002)
    return time.monotonic() - began


@contextlib.contextmanager
def rig():
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(["sleep", "86400"]) as bystander:
        made = Rig(Path(folder), bystander.pid)
        try:
            yield made
        finally:
            made.yard.close()
            bystander.send_signal(signal.SIGKILL)
