"""One container, and the engine that runs it. Everything here blocks, and raises `Unavailable`."""

import os
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from drillyard.errors import Unavailable
from drillyard.spec.model import Model

if TYPE_CHECKING:
    import httpx

_SECONDS = 20.0


class NoSuchContainer(Unavailable):
    pass


class Container(Model):
    name: str
    host: str
    """As DOCKER_HOST has it."""
    certificates: str | None = None

    @classmethod
    def named(cls, name: str, environment: Mapping[str, str]) -> "Container":
        host = environment.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
        folder = environment.get("DOCKER_CERT_PATH") or os.path.expanduser("~/.docker")
        return cls(name=name, host=host, certificates=folder if environment.get("DOCKER_TLS_VERIFY") else None)

    def inspect(self, timeout: float = _SECONDS) -> dict[str, Any]:
        return self.get("json", timeout)

    def is_running(self) -> bool:
        return bool(self.inspect()["State"]["Running"])

    def get(self, what: str, timeout: float = _SECONDS) -> dict[str, Any]:
        return self._ask("GET", f"{self._path}/{what}", None, timeout)

    def do(self, action: str) -> None:
        self._ask("POST", f"{self._path}/{action}", None, _SECONDS)

    def set_limits(self, limits: Mapping[str, int]) -> None:
        self._ask("POST", f"{self._path}/update", limits, _SECONDS)

    def signal(self, name: str) -> None:
        """Does nothing if it has exited meanwhile."""
        try:
            self.do(f"kill?signal={quote(name)}")
        except Unavailable:
            if self.is_running():
                raise

    def engine(self) -> dict[str, Any]:
        return self._ask("GET", "/info", None, _SECONDS)

    def why_no_cgroups(self) -> str | None:
        about = self.engine()
        rootless = any("rootless" in option for option in about.get("SecurityOptions") or ())
        if about.get("CgroupDriver") == "none" or (rootless and about.get("CgroupVersion") == "1"):
            return "its engine runs without root on cgroups v1, where it can neither pause nor limit a container"
        return None

    @property
    def _path(self) -> str:
        return f"/containers/{quote(self.name, safe='')}"

    def _ask(self, method: str, path: str, body: Mapping[str, Any] | None, timeout: float) -> dict[str, Any]:
        import httpx  # Slow to load, and most injectors have no container.

        try:
            with self._client(timeout) as client:
                reply = client.request(method, path, json=body)
            answer = reply.json() if reply.content else {}
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            problem = f"the container engine at {self.host} cannot be used: {error or type(error).__name__}"
            raise Unavailable(f"{problem}. Check DOCKER_HOST") from None
        if reply.status_code >= 400:
            failure = NoSuchContainer if reply.status_code == 404 else Unavailable
            raise failure(f"container {self.name}: {answer.get('message', reply.status_code)}")
        return answer if isinstance(answer, dict) else {}

    def _client(self, timeout: float) -> "httpx.Client":
        import httpx

        scheme, _, address = self.host.partition("://")
        if scheme not in ("unix", "tcp"):
            raise ValueError("only unix:// and tcp:// addresses are supported")
        tls: ssl.SSLContext | bool = False
        if self.certificates and scheme == "tcp":
            tls = ssl.create_default_context(cafile=f"{self.certificates}/ca.pem")
            tls.load_cert_chain(f"{self.certificates}/cert.pem", f"{self.certificates}/key.pem")
        transport = httpx.HTTPTransport(verify=tls, uds=address if scheme == "unix" else None)
        base = "http://docker" if scheme == "unix" else f"{'https' if tls else 'http'}://{address}"
        return httpx.Client(transport=transport, base_url=base, timeout=timeout)
