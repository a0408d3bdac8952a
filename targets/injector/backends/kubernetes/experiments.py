"""A Chaos Mesh experiment or a Litmus engine: made from a team's manifest, watched by its status, and removed."""

import asyncio
import math
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from drillyard.errors import Unavailable
from drillyard.spec.model import Model
from drillyard.targets.injector.backends.kubernetes.cluster import Cluster, Rejected

CHAOS_MESH, LITMUS = "chaos-mesh.org/v1alpha1", "litmuschaos.io/v1alpha1"
RUN_LABEL, TARGET_LABEL = "drillyard.io/run", "drillyard.io/target"
_LITMUS_STATES = ("injected", "reverted", "targeted")
Manifest = dict[str, Any]


def read_manifest(path: Path) -> Manifest:
    """Blocks. Other objects in the file, such as a service account, are the team's to apply."""
    try:
        documents = [each for each in YAML(typ="safe", pure=True).load_all(path.read_bytes()) if isinstance(each, dict)]
    except (OSError, YAMLError, RecursionError) as error:
        raise Unavailable(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
    found = [each for each in documents if _plural(each.get("apiVersion"), each.get("kind"))]
    if len(found) != 1 or not all(isinstance(found[0].get(key), dict) for key in ("metadata", "spec")):
        raise Unavailable(
            f"{path} must hold one ChaosEngine of Litmus, or one experiment of Chaos Mesh such as NetworkChaos, with "
            "its `metadata` and `spec`. A Schedule or a Workflow cannot be used"
        )
    if not found[0]["metadata"].get("namespace"):
        raise Unavailable(f"{path} has no `metadata.namespace`. Add it: it decides which pods the fault reaches")
    return found[0]


def _plural(version: object, kind: object) -> str | None:
    if version == LITMUS:
        return "chaosengines" if kind == "ChaosEngine" else None
    is_ours = version == CHAOS_MESH and isinstance(kind, str) and re.fullmatch(r"\w+Chaos", kind)
    # The kinds that begin with Pod, but for PodChaos, are the controller's own records.
    return str(kind).lower() if is_ours and not re.fullmatch(r"Pod\w+Chaos", str(kind)) else None


def _label(text: str) -> str:
    return re.sub(r"[^\w.-]", "-", text, flags=re.ASCII)[:63].strip("-_.")


def for_one_stage(manifest: Manifest, target: str, run_id: str, seconds: float) -> Manifest:
    """A copy with a new name, the run's label, and an expiry of its own."""
    about, spec, length = manifest["metadata"], dict(manifest["spec"]), math.ceil(seconds)
    if manifest["apiVersion"] == LITMUS:
        spec |= {"engineState": "active", "experiments": [_lasting(it, length) for it in spec.get("experiments") or ()]}
    else:
        spec["duration"] = f"{length}s"
    annotations = {key: text for key, text in (about.get("annotations") or {}).items() if not key.endswith("/pause")}
    metadata = {
        "name": f"{str(about.get('name', 'drill'))[:20].rstrip('-.')}-{uuid.uuid4().hex[:8]}",
        "namespace": about["namespace"],
        "labels": (about.get("labels") or {}) | {RUN_LABEL: _label(run_id), TARGET_LABEL: _label(target)},
        "annotations": annotations,
    }
    return {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata, "spec": spec}


def _lasting(experiment: Manifest, seconds: int) -> Manifest:
    """Litmus takes bare seconds, and reads `60s` as 0."""
    spec = experiment.get("spec") or {}
    components = spec.get("components") or {}
    kept = [it for it in components.get("env") or () if it.get("name") not in ("TOTAL_CHAOS_DURATION", "INSTANCE_ID")]
    env = [*kept, {"name": "TOTAL_CHAOS_DURATION", "value": str(seconds)}]
    return experiment | {"spec": spec | {"components": components | {"env": env}}}


class ChaosObject(Model):
    cluster: Cluster
    version: str
    plural: str
    namespace: str
    name: str

    @classmethod
    def of(cls, cluster: Cluster, manifest: Manifest) -> "ChaosObject":
        about, version = manifest["metadata"], manifest["apiVersion"]
        plural, namespace = _plural(version, manifest["kind"]) or "", about["namespace"]
        return cls(cluster=cluster, version=version, plural=plural, namespace=namespace, name=about.get("name", ""))

    def __str__(self) -> str:
        return f"{self.plural}/{self.name} in namespace {self.namespace}"

    async def create(self, manifest: Manifest, *, dry_run: bool = False) -> None:
        query = {"dryRun": "All"} if dry_run else {}
        await self.cluster.ask("POST", self.version, self._path(self.plural), manifest, **query)

    async def struck(self) -> list[str]:
        """What its controller says that it has injected the fault into."""
        if (found := await self._find()) is None:
            return []
        if self.version == LITMUS:
            return sorted(await self._litmus_targets(found))
        # Its conditions prove nothing: AllRecovered is true before the injection too.
        records = ((found.get("status") or {}).get("experiment") or {}).get("containerRecords") or ()
        return [record["id"] for record in records if record.get("injectedCount")]

    async def remove(self, within: float) -> None:
        """Returns once its controller has taken the fault back. A finalizer is never forced off."""
        deadline, path = time.monotonic() + within, self._path(self.plural, self.name)

        async def until(done: Callable[[], Awaitable[bool]], what: str) -> None:
            while not await done():
                if time.monotonic() > deadline:
                    raise Unavailable(f"after {within:g}s, {self} {what}: check its controller")
                await asyncio.sleep(0.2)

        async def is_gone() -> bool:
            return await self._find() is None

        if await is_gone():
            return
        if self.version == LITMUS:
            await self.cluster.ask("PATCH", self.version, path, {"spec": {"engineState": "stop"}})
            await until(self._is_reverted, "has not stopped, or has a target that is not reverted")
        try:
            await self.cluster.ask("DELETE", self.version, path)
        except Rejected as error:
            if error.status != 404:
                raise
        await until(is_gone, "still exists, so its fault may too")

    async def _is_reverted(self) -> bool:
        """Stopping an engine does not wait for its targets. One that no operator has taken up has no status."""
        if (engine := await self._find()) is None:
            return True
        has_stopped = (engine.get("status") or {}).get("engineStatus") in (None, "", "stopped", "completed")
        return has_stopped and "injected" not in (await self._litmus_targets(engine)).values()

    async def _litmus_targets(self, engine: Manifest) -> dict[str, str]:
        """Helpers write annotations, which the experiment later moves into the result's history."""
        states: dict[str, str] = {}
        for experiment in engine["spec"].get("experiments") or ():
            result = await self.cluster.find(LITMUS, self._path("chaosresults", f"{self.name}-{experiment['name']}"))
            if result:
                history = (result.get("status") or {}).get("history") or {}
                states |= {
                    f"{it['kind']}/{it['name']}": it.get("chaosStatus", "") for it in history.get("targets") or ()
                }
                states |= result["metadata"].get("annotations") or {}
        return {name: state.lower() for name, state in states.items() if state.lower() in _LITMUS_STATES}

    async def others_of(self, target: str) -> AsyncIterator["ChaosObject"]:
        """Every object of its kind in its namespace that was made for this target."""
        selector = f"{TARGET_LABEL}={_label(target)}"
        found = await self.cluster.find(self.version, self._path(self.plural), labelSelector=selector)
        for item in (found or {}).get("items") or ():
            yield self.model_copy(update={"name": item["metadata"]["name"]})

    async def _find(self) -> Manifest | None:
        return await self.cluster.find(self.version, self._path(self.plural, self.name))

    def _path(self, *parts: str) -> str:
        return "/".join(["namespaces", *(quote(part, safe="") for part in (self.namespace, *parts))])
