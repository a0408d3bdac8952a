"""One cluster's API, with the user's kubeconfig or the pod's own service account."""

import asyncio
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from drillyard.errors import Unavailable
from drillyard.spec.model import Model

_SECONDS = 15.0
_CONNECTED: WeakKeyDictionary[asyncio.AbstractEventLoop, dict["Cluster", Any]] = WeakKeyDictionary()


class Rejected(Unavailable):
    """The server answered, and did nothing."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


class Cluster(Model):
    kubeconfig: str
    context: str | None = None
    server: str | None = None

    @classmethod
    def of(cls, environment: Mapping[str, str], folder: str) -> "Cluster":
        names = (environment.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        paths = [str(Path(folder, os.path.expanduser(name))) for name in names if name]
        return cls(kubeconfig=os.pathsep.join(paths), context=environment.get("KUBE_CONTEXT"))

    async def pinned(self) -> "Cluster":
        """An undo must reach this same cluster, whichever context is the current one by then."""
        _CONNECTED.get(asyncio.get_running_loop(), {}).pop(self, None)
        auth = (await self._api()).auth
        return self.model_copy(update={"context": auth.active_context or None, "server": auth.server})

    async def ask(self, method: str, version: str, path: str, body: Any = None, **query: str) -> dict[str, Any]:
        """`version` is an apiVersion. Raises `Rejected`, or `Unavailable` if what happened is not known."""
        api, headers = await self._api(), {"content-type": "application/merge-patch+json"} if method == "PATCH" else {}
        import httpx
        import kr8s

        try:
            async with api.call_api(method, version, url=path, json=body, params=query, headers=headers) as reply:
                return dict(reply.json())
        except kr8s.ServerError as error:
            status = error.response.status_code if error.response is not None else 500
            text = f"Kubernetes answered: {error}"
            raise (Rejected(text, status) if status < 500 else Unavailable(text)) from None
        except (kr8s.APITimeoutError, httpx.HTTPError, OSError, ValueError) as error:
            raise Unavailable(f"Kubernetes at {api.auth.server} cannot be reached: {error}") from None

    async def find(self, version: str, path: str, **query: str) -> dict[str, Any] | None:
        try:
            return await self.ask("GET", version, path, **query)
        except Rejected as error:
            if error.status == 404:
                return None
            raise

    async def _api(self) -> Any:
        connected = _CONNECTED.setdefault(asyncio.get_running_loop(), {})
        if self not in connected:
            # It is slow to load, and the injector's loop must not stall.
            kr8s = await asyncio.to_thread(__import__, "kr8s.asyncio")
            warnings.filterwarnings("ignore", "Kubernetes version")
            try:
                async with asyncio.timeout(_SECONDS):
                    api = await kr8s.asyncio.api(kubeconfig=self.kubeconfig, context=self.context)
            except Exception as error:  # A kubeconfig and its credential plugin can fail in any way.
                cause = str(error) or type(error).__name__
                raise Unavailable(f"Kubernetes cannot be reached with {self.kubeconfig}: {cause}") from None
            if self.server not in (None, api.auth.server):
                raise Unavailable(f"{self.kubeconfig} no longer leads to the cluster at {self.server}")
            api.timeout, connected[self] = _SECONDS, api
        return connected[self]
