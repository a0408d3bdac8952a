"""Recognises other tools' files, which are easily given where a drill or a target belongs."""

import re
from typing import Any

_MAKERS = {"chaos-mesh.org": "Chaos Mesh", "litmuschaos.io": "Litmus", "argoproj.io": "Argo"}
_ADVICE = "not a Drillyard file. `drillyard init` writes a drill and a target to start from"
_AS_AN_EXPERIMENT = "not a Drillyard file. To use it as a fault, list it under a target's `experiments`"


def describe(content: dict[str, Any]) -> str | None:
    if isinstance(content.get("apiVersion"), str) and "kind" in content:
        maker = _MAKERS.get(content["apiVersion"].partition("/")[0], "Kubernetes")
        advice = _ADVICE if maker in ("Argo", "Kubernetes") else _AS_AN_EXPERIMENT
        return f"is a manifest of {maker} (kind {str(content['kind'])[:60]}), {advice}"
    if content.keys() >= {"title", "method"}:
        return f"is a Chaos Toolkit experiment, {_ADVICE}"
    if isinstance(content.get("services"), dict) and not content.keys() & {"job", "links", "processes", "stages"}:
        return "is a Compose file, not a Drillyard file. `drillyard init --compose FILE` writes a target for it"
    return None


def describe_several(text: str) -> str | None:
    """For a file of several YAML documents."""
    groups = re.findall(r"^apiVersion: *[\"']?([\w.-]+)", text, re.MULTILINE)
    maker = next((_MAKERS[group] for group in groups if group in _MAKERS), "Kubernetes")
    return f"holds manifests of {maker}, and is {_ADVICE}" if groups else None
