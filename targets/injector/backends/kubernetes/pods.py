"""The pods that a label selector finds, as the replicas of a target's process."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from drillyard.spec.model import Model
from drillyard.targets.injector.backends.kubernetes.cluster import Cluster


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    addresses: tuple[str, ...]
    is_ready: bool
    is_ending: bool
    has_a_controller: bool

    @classmethod
    def of(cls, found: dict[str, Any]) -> "Pod":
        about, status = found["metadata"], found.get("status") or {}
        ready = any(it["type"] == "Ready" and it["status"] == "True" for it in status.get("conditions") or ())
        ending, owners = "deletionTimestamp" in about, about.get("ownerReferences") or ()
        addresses = tuple(it["ip"] for it in status.get("podIPs") or ())
        controlled = any(owner.get("controller") for owner in owners)
        return cls(about["name"], about["uid"], addresses, ready and not ending, ending, controlled)


class PodSet(Model):
    cluster: Cluster
    namespace: str
    selector: str
    ready_within: float

    @property
    def ready(self) -> None:
        """It has no address of its own: each pod says whether it is ready."""

    def __str__(self) -> str:
        return f"{self.selector} in namespace {self.namespace}"

    async def pods(self) -> list[Pod]:
        found = await self.cluster.ask("GET", "v1", self._path, labelSelector=self.selector)
        return sorted(map(Pod.of, found["items"]), key=lambda pod: pod.name)

    async def delete(self, pod: Pod) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
        await self.cluster.ask("DELETE", "v1", f"{self._path}/{pod.name}", options)

    async def evict(self, pod: Pod, grace: int) -> None:
        """As a node's drain does, so the pod's disruption budget applies."""
        options = {"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        await self.cluster.ask("POST", "v1", f"{self._path}/{pod.name}/eviction", eviction | {"deleteOptions": options})

    @property
    def _path(self) -> str:
        return f"namespaces/{quote(self.namespace, safe='')}/pods"
