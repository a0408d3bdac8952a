"""Tries a target's sources from this machine, for `validate` and `doctor`."""

from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import IO

from drillyard.activities.sources.trial import Trial, try_sources
from drillyard.spec.registry import Registered
from drillyard.spec.target import Target
from drillyard.targets.injector.control import reads
from drillyard.targets.injector.control.client import InjectorClient


async def trials_of(target: Target, registered: Registered) -> list[Trial]:
    if not (remote := registered.live.injector):
        return await try_sources(registered, partial(_read_here, registered))
    ca_file = remote.ca_file and str(Path(target.folder or ".") / remote.ca_file)
    async with InjectorClient(remote.address, remote.token, ca_file) as client:
        return await try_sources(registered, partial(client.read_into, target.reference))


async def _read_here(registered: Registered, section: str, name: str, file: IO[bytes]) -> None:
    async with aclosing(reads.read(registered, section, name)) as chunks:
        async for chunk in chunks:
            file.write(chunk)
