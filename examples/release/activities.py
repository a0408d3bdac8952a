"""The team's own activities. An environment is only a file that names its version: put real deployment here."""

from dataclasses import dataclass
from pathlib import Path

from temporalio import activity


@dataclass
class Deployment:
    environment: str
    version: str


class Environments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @activity.defn
    async def deployed_version(self, environment: str) -> str:
        path = self._folder / environment
        return path.read_text() if path.exists() else "nothing"

    @activity.defn
    async def deploy(self, deployment: Deployment) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / deployment.environment).write_text(deployment.version)
