"""Podman with its Docker API, and containers that see this machine's /usr in place of an image."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from support.programs import program
from support.waiting import until

_NOBODY = 65534
_STARTING = threading.Lock()
"""Containers share one root folder, and would race to make their mount points in it."""


class Podman:
    def __init__(self, folder, rootless):
        self.folder, self.host = folder, f"unix://{folder}/api.sock"
        prefix = program("podman").parents[1]
        (folder / "containers.conf").write_text(
            '[containers]\nlog_driver = "k8s-file"\ndefault_sysctls = []\ndefault_ulimits = []\n'
            '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\nlock_type = "file"\nruntime = "runc"\n'
            f'conmon_path = ["{prefix}/bin/conmon"]\nhelper_binaries_dir = ["{prefix}/lib/podman"]\n'
            f'tmp_dir = "{folder}/run/tmp"\n[engine.runtimes]\nrunc = ["{prefix}/bin/runc"]\n'
            f'[network]\nnetwork_config_dir = "{folder}/networks"\n'
        )
        for name in "run", "shared", "root/usr", "root/tmp":
            (folder / name).mkdir(parents=True)
        for name in "bin", "lib", "lib64":
            (folder / "root" / name).symlink_to(f"usr/{name}")
        self._user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if rootless and not os.geteuid() else {}
        if self._user:
            subprocess.run(["chown", "-hR", f"{_NOBODY}:{_NOBODY}", folder], check=True)
        self._command = [program("podman"), "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]
        self._env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(folder), "XDG_RUNTIME_DIR": f"{folder}/run"}
        self._env["CONTAINERS_CONF"] = f"{folder}/containers.conf"

    def start(self, *words, **options):
        return subprocess.Popen(
            [*self._command, *map(str, words)], env=self._env, cwd=self.folder, **self._user, **options
        )

    def __call__(self, *words):
        process = self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, err = process.communicate()
        assert process.returncode == 0, err
        return out.strip()

    def run(self, name, *command, options=()):
        shared = self.folder / "shared"
        # With no image, Podman gives a container an empty health check, and then refuses to update it.
        options = ["--health-cmd=true", "--health-interval=disable", *options]
        mounts = ["-v", "/usr:/usr:ro", "-v", f"{shared}:{shared}", "-w", shared]
        root = ["--rootfs", self.folder / "root"]
        with _STARTING:
            self("run", "-d", "--name", name, "--network=host", *mounts, *options, *root, *command)

    def state(self, name, field="Status"):
        return self("inspect", "-f", f"{{{{.State.{field}}}}}", name)


@contextlib.contextmanager
def running_podman(*, rootless=True):
    # Not under pytest's folder, which another user cannot enter, and whose path is too long for a socket.
    podman = Podman(Path(tempfile.mkdtemp(prefix="podman-")), rootless)
    service = podman.start("system", "service", "--time=0", podman.host, stderr=subprocess.DEVNULL)
    try:
        until((podman.folder / "api.sock").exists, "Podman's API")
        yield podman
    finally:
        podman("rm", "--all", "--force", "--time=0")
        service.terminate()
        service.wait()
        if rootless:
            podman("system", "migrate")  # It ends the process that holds the user namespace.
        shutil.rmtree(podman.folder, ignore_errors=True)
