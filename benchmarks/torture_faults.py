"""The host faults and back ends that the torture benchmark draws from, and how each is seen from outside."""

import contextlib
import json
import os
import sys
import tempfile
import uuid
from pathlib import Path

import psutil

from drillyard.targets.injector.backends.container.engine import Container
from drillyard.targets.injector.tracing import vdso
from support.kubernetes import LITMUS, MESH, running_kubernetes
from support.podman import running_podman

VICTIM = r"""
import os, signal, socket, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open("victim.new", "w") as file:
    file.write(str(os.getpid()))
os.rename("victim.new", "victim.pid")
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
query = b"id\1\0\0\1" + bytes(6) + b"\4bank\0\0\1\0\1"
while True:
    for act in time.time, lambda: open("scratch", "wb", 0).write(b"x"), lambda: own.sendto(query, own.getsockname()):
        try:
            act()
        except OSError:
            pass
    sum(range(100_000))
    time.sleep(0.05)
"""
GROWS = """
import mmap, time
while True:
    mmap.mmap(-1, 30_000_000, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
    time.sleep(0.2)
"""
_SETTINGS = {
    "kill": {},
    "terminate": {"grace": "300ms"},
    "restart": {"grace": "300ms"},
    "pause": {},
    "cpu": {"share": "1%"},
    "memory": {"limit": "1MB"},
    "open_files": {},
    "disk_full": {},
    "clock": {"offset": "2h"},
    "dns": {},
}
_ENDINGS = ("kill", "terminate", "restart")
_EXPERIMENTS = {
    "networkchaos": (MESH, "NetworkChaos", {"action": "delay"}),
    "chaosengines": (LITMUS, "ChaosEngine", {"experiments": [{"name": "pod-network-latency"}]}),
}


@contextlib.contextmanager
def back_ends():
    with (
        tempfile.TemporaryDirectory() as folder,
        running_kubernetes(Path(folder)) as cluster,
        running_podman(rootless=bool(os.geteuid())) as podman,
    ):
        yield podman, cluster


class Victims:
    """One stack's process, container and pods."""

    def __init__(self, shop, podman, cluster):
        self._folder, self._cluster, self._name = shop.folder, cluster, f"v{uuid.uuid4().hex[:8]}"
        self._target, self._container = shop.target["name"], Container(name=self._name, host=podman.host)
        podman.run(self._name, "/usr/bin/python3", "-S", "-c", GROWS)
        cluster.replica_set(self._name, 2)
        shop.target["env"] |= {"DOCKER_HOST": podman.host, "KUBECONFIG": cluster.injectors_kubeconfig}
        shop.target["processes"] |= {
            "process": {"command": [sys.executable, "-S", "-c", VICTIM]},
            "container": {"container": self._name},
            "pods": {"pods": {"namespace": "shop", "selector": f"app={self._name}"}},
        }
        shop.target["experiments"] = {name: {"manifest": f"{name}.json"} for name in _EXPERIMENTS}
        for name, (version, kind, spec) in _EXPERIMENTS.items():
            manifest = {"apiVersion": version, "kind": kind, "metadata": {"namespace": "shop"}, "spec": spec}
            (shop.folder / f"{name}.json").write_text(json.dumps(manifest))
        self._on_containers = _ENDINGS + ("pause", "cpu", "memory") * (not self._container.why_no_cgroups())

    def faults(self, turn):
        """One on each back end. Every kind has its turn."""
        kinds = {"process": list(_SETTINGS), "container": self._on_containers, "pods": _ENDINGS}
        chosen = [
            {"kind": (kind := each[turn % len(each)]), "process": name, **_SETTINGS[kind]}
            for name, each in kinds.items()
        ]
        if chosen[1]["kind"] == "memory":
            chosen[1]["limit"] = "20MB"
        return [*chosen, {"kind": "experiment", "name": list(_EXPERIMENTS)[turn % 2]}]

    def disturbed(self):
        """Blocks. The back ends on which a fault can be seen now."""
        about, label = self._container.inspect(), f"drillyard.io/target={self._target}"
        limited = about["HostConfig"]["CpuQuota"] > 0 or 0 < about["HostConfig"]["Memory"] < 10**9
        seen = {
            "process": self._process_is_disturbed(),
            "container": about["State"]["Status"] != "running" or limited,
            "pods": len(self._cluster.ready_pods(self._name)) < 2,
            "experiment": any(self._cluster.items(it[0], plural, label) for plural, it in _EXPERIMENTS.items()),
        }
        return {name for name, is_so in seen.items() if is_so}

    def _process_is_disturbed(self):
        try:
            pid = int((self._folder / "victim.pid").read_text())
            return (
                psutil.Process(pid).status() in ("stopped", "zombie")
                or "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()
                or vdso.is_diverted(pid)
            )
        except (OSError, psutil.Error):
            return True
