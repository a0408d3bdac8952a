"""Interception for one open target: its entrance, and what its programs' launchers are told."""

import asyncio
import marshal
import subprocess
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from drillyard.records.evidence import Intercepted
from drillyard.spec import target
from drillyard.spec.interception import Intercept
from drillyard.system import files
from drillyard.targets.injector.backends.process.intercepted import LAUNCHER
from drillyard.targets.injector.intercept.destinations import Destinations
from drillyard.targets.injector.intercept.entrance import Entrance
from drillyard.targets.injector.link import Link


@cache
def _why_the_kernel_cannot() -> str:
    done = subprocess.run(LAUNCHER, capture_output=True, text=True, check=False)
    return (done.stderr.strip().rpartition("\n")[2] or "the kernel refuses it") if done.returncode else ""


def why_not_by_kernel(environment: Mapping[str, str]) -> str:
    """Blocks. Empty if the kernel can steer a program's connections here."""
    if environment.get("DRILLYARD_INTERCEPT") == "proxy":
        return "DRILLYARD_INTERCEPT is set to proxy"
    return _why_the_kernel_cannot()


class Interception:
    def __init__(
        self, rules: Intercept | None, links: dict[str, Link], add: Callable[[str, target.Link], Link]
    ) -> None:
        """With no `rules` nothing is steered, and the programs are only told to trust the authority."""
        self.destinations = Destinations(rules or Intercept(), links, add)
        self._entrance = Entrance(self.destinations)
        self._steers, self._by_kernel = rules is not None, False
        self._told: set[str] | None = None
        self._settings: Path | None = None

    async def start(self, settings: Path, environment: Mapping[str, str], variables: dict[str, str]) -> None:
        """Launchers read `settings`, and add `variables` to their programs' environment."""
        self._by_kernel = self._steers and not await asyncio.to_thread(why_not_by_kernel, environment)
        self._settings = settings
        if self._steers and not self._by_kernel:
            proxy = f"http://127.0.0.1:{self._entrance.open(as_proxy=True)}"
            steering = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": ""}
            variables = variables | steering | {name.lower(): value for name, value in steering.items()}
            variables["NODE_USE_ENV_PROXY"] = "1"
        with files.replacing(settings) as file:
            marshal.dump((self._entrance.open(), variables, self._by_kernel), file)

    async def close(self) -> None:
        if self._settings:
            self._settings.unlink(missing_ok=True)
        await self._entrance.close()

    def begin_run(self) -> None:
        self._told, self.destinations.refusals = None, {}

    def drain(self) -> Intercepted | None:
        """None if the run has been told everything."""
        found, refusals = self.destinations.found, list(self.destinations.refusals)
        links = {name: link for name, link in found.items() if name not in (self._told or ())}
        if not (self._steers and (links or refusals or self._told is None)):
            return None
        self._told, self.destinations.refusals = set(found), {}
        by = "kernel" if self._by_kernel else "proxy_variables"
        return Intercepted.model_validate({"at": time.time(), "by": by, "links": links, "refusals": refusals})
