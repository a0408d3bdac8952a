"""Writes a target file and a first drill for the services of a Compose file."""

import io
import os
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from drillyard.client.programs import job_body
from drillyard.errors import Invalid

_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*)|:?\?[^}]*)?\}|(\w+))")
_NOT_HTTP = {"1433", "3306", "4222", "5432", "5672", "6379", "7233", "9092", "11211", "27017"}


def files_for(path: Path, url: str | None, body: str | None) -> dict[str, str]:
    """The text of target.yaml and of drill.yaml."""
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except (OSError, YAMLError, RecursionError) as error:
        raise Invalid(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
    listed = content.get("services") if isinstance(content, dict) else None
    if not isinstance(listed, dict) or not all(isinstance(each, dict) for each in listed.values()):
        raise Invalid(f"{path} is not a Compose file, which has a mapping of `services`")
    # A service with a profile is not started by default.
    services = {str(name): service for name, service in listed.items() if not service.get("profiles")}
    project = os.environ.get("COMPOSE_PROJECT_NAME") or _filled(content.get("name") or path.resolve().parent.name)
    project = re.sub(r"[^a-z0-9_-]", "", project.lower()).lstrip("_-") or "compose"
    processes = {_name(name): _process(path, project, name, service) for name, service in services.items()}
    ports = {name: port for name, service in services.items() if (port := _http_port(service))}
    if not (processes := {name: it for name, it in processes.items() if it.get("replicas") != 0}):
        raise Invalid(f"{path} has no service that Compose starts by default")
    if not (url or ports):
        raise Invalid(f"no service in {path} publishes a port for HTTP: give --url, the address that each job calls")
    job: dict[str, Any] = {"url": url or f"http://127.0.0.1:{next(iter(ports.values()))}/"}
    job |= {} if body is None else {"json": job_body(body)}
    behind = [name for name in processes if name not in map(_name, ports) and "build" in services.get(name, {})]
    victim = next(iter([*behind, *(name for name in map(_name, ports) if name in processes), *processes]))
    stage = {"name": "deploy", "duration": "30s", "faults": [{"kind": "restart", "process": victim}]}
    drill = {"name": f"deploy-{victim}", "target": "target.yaml", "load": {"rate": "5/s"}, "baseline": "10s"}
    return {
        "target.yaml": "# A Compose file's containers. Start them with `docker compose up` before a drill.\n"
        "# Make `job` one real unit of work, and add `effects` to check that each happens exactly once.\n"
        + _yaml({"name": _name(project), "processes": processes, "job": {"http": job}}),
        "drill.yaml": "# Restarts a service's containers one at a time, as a deploy does.\n"
        + _yaml(drill | {"stages": [stage]}),
    }


def _filled(value: object) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[3]) or found[2] or "", str(value))


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", text).lstrip("_-")[:63]


def _process(path: Path, project: str, name: str, service: dict[str, Any]) -> dict[str, Any]:
    replicas = _filled((service.get("deploy") or {}).get("replicas", service.get("scale", 1)))
    if not replicas.isdigit():
        raise Invalid(f"{path}: the replicas of service {name} must be a number, or a variable that is set to one")
    if "container_name" in service:
        return {"container": _filled(service["container_name"])}
    if replicas == "1":
        return {"container": f"{project}-{name}-1"}
    return {"container": f"{project}-{name}-{{number}}", "replicas": int(replicas)}


def _http_port(service: dict[str, Any]) -> str | None:
    for port in service.get("ports") or ():
        text = f"{port.get('published', '')}:{port.get('target')}" if isinstance(port, dict) else port
        found = re.search(r"(?:^|:)(\d+)(?:-\d+)?:(\d+)(?:-\d+)?(?:/tcp)?$", _filled(text))
        if found and found[2] not in _NOT_HTTP:
            return found[1]
    return None


def _yaml(content: dict[str, Any]) -> str:
    YAML().dump(content, text := io.StringIO())
    return text.getvalue()
