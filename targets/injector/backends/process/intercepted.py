"""Starts a target's programs under interception, or trusting its links that serve TLS."""

import sys
from pathlib import Path

from drillyard.spec.registry import Registered
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.state import State

LAUNCHER = [sys.executable, "-I", "-S", str(Path(__file__).parents[2] / "intercept" / "launcher.py")]


def needs_launcher(target: Registered) -> bool:
    return bool(target.live.intercept) or any(link.tls for link in target.live.links.values())


def under_launcher(launch: Launch, target: Registered, process: str, folder: State) -> Launch:
    if not needs_launcher(target):
        return launch
    settings = str(folder.launcher_settings(target.declared.name))
    return launch.model_copy(update={"argv": [*LAUNCHER, settings, process, *launch.argv]})
