"""A pytest plugin: `shop`, a folder with a small service, its target file, and drills of it."""

import collections
import json
import sys
import uuid
from pathlib import Path

import httpx
import psutil
import pytest

from support.servers import free_port

SERVICE = Path(__file__).with_name("shop_service.py")
SLOW = {"kind": "latency", "link": "bank", "delay": "200ms"}
CUT = {"kind": "partition", "link": "bank"}
FREEZE = {"kind": "pause", "process": "bank"}
LOSE_A_REPLY = {"kind": "drop_reply", "link": "bank", "max_hits": 1}


def stage(*faults, name="trouble", duration="1s", **more):
    return {"name": name, "duration": duration, "faults": list(faults), **more}


class Shop:
    """Change `target`, a dict, before calling `drill`. Its bounds leave room for a starved machine."""

    def __init__(self, folder):
        self.folder = folder
        self.api_port, self.bank_port, self.link_port = free_port(), free_port(), free_port()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "ledger.jsonl").touch()
        (folder / "received.jsonl").touch()
        self.make("careful")
        self._found = {}
        self.target = {
            "name": f"shop-{uuid.uuid4().hex[:8]}",
            "env": {"BANK": str(self.link_port), "BANK_DIRECT": str(self.bank_port), "PATIENCE": "3"},
            "links": {
                "bank": {
                    "protocol": "http",
                    "listen": f"127.0.0.1:{self.link_port}",
                    "upstream": f"127.0.0.1:{self.bank_port}",
                }
            },
            "processes": {"bank": self._process("bank", self.bank_port), "api": self._process("api", self.api_port)},
            "job": {"http": {"url": f"{self.url}/orders", "json": {"order": "{job_id}"}}},
            "effects": {"charge": {"file": "ledger.jsonl", "job_id": "order"}},
            "settle": "500ms",
        }

    @staticmethod
    def _process(role, port):
        return {"command": [sys.executable, "-S", str(SERVICE), role, str(port)], "ready": f"127.0.0.1:{port}"}

    def take_orders(self, **settings):
        """Puts order_service.py in the shop's place. It makes its own order ids, which the job captures."""
        command = [sys.executable, "-S", str(SERVICE.with_name("order_service.py")), str(self.api_port)]
        self.target["processes"]["api"] |= {"command": command, "env": settings}
        self.target["job"]["http"]["capture"] = {"id": "$.id"}
        self.target["effects"]["charge"]["equals"] = "{id}"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.api_port}"

    def make(self, mode):
        """See shop_service.py. It takes effect at once."""
        (self.folder / "mode.new").write_text(mode)
        (self.folder / "mode.new").replace(self.folder / "mode")

    def target_file(self):
        path = self.folder / "shop.json"
        path.write_text(json.dumps(self.target, indent=1))
        return path

    def drill(self, *stages, **fields):
        """Writes the target file and a drill file of it, and gives the drill's path."""
        drill = {
            "name": "shop-drill",
            "target": self.target_file().name,
            "load": {"rate": "20/s", "deadline": "20s"},
            "baseline": "1s",
            "window": "1s",
            "stages": list(stages) or [stage(SLOW)],
            **fields,
        }
        path = self.folder / f"drill-{uuid.uuid4().hex[:6]}.json"
        path.write_text(json.dumps(drill, indent=1))
        return path

    def rows(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().split("\n")[:-1]]

    def charges(self):
        """How often the bank's own ledger shows each order."""
        return collections.Counter(row["order"] for row in self.rows("ledger.jsonl"))

    def received(self):
        return collections.Counter(row["order"] for row in self.rows("received.jsonl"))

    def link_answers(self, within=0.5):
        try:
            return httpx.get(f"http://127.0.0.1:{self.link_port}/", timeout=within, verify=False).is_success
        except httpx.TransportError:
            return False

    def process(self, role):
        """The running service, told from any other by its port."""
        known, command = self._found.get(role), self.target["processes"][role]["command"]
        if not (known and known.is_running()):
            everyone = psutil.process_iter(["cmdline"])
            self._found[role] = next((each for each in everyone if each.info["cmdline"] == command), None)
        return self._found[role]

    def frozen(self, role="bank"):
        try:
            return bool(process := self.process(role)) and process.status() == psutil.STATUS_STOPPED
        except psutil.NoSuchProcess:
            return False


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")
