"""The command and environment of each service of a home."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from drillyard.settings import UI_PORT
from drillyard.stack import servers
from drillyard.stack.home import Home, Plan
from drillyard.stack.servers import Launch

# -P: a project's own `drillyard.py` or `typer.py` in the working folder must not be imported.
PYTHON = (sys.executable, "-P", "-m")


def _temporal(home: Home, plan: Plan) -> Launch:
    return servers.temporal(Path(plan.cache), home.folder / "temporal", plan.ports["temporal"], plan.ports["ui"])


def _postgres(home: Home, plan: Plan) -> Launch:
    return servers.postgres(Path(plan.cache), home.folder / "postgres", plan.ports["postgres"], plan.password)


def _nats(home: Home, plan: Plan) -> Launch:
    return servers.nats(Path(plan.cache), home.folder / "nats", plan.ports["nats"])


def service_settings(home: Home, plan: Plan) -> dict[str, str]:
    """The variables with which a worker reaches the stack, as it would a shared service."""
    return {
        "TEMPORAL_ADDRESS": plan.address("temporal"),
        "TEMPORAL_NAMESPACE": "default",
        "TEMPORAL_CONFIG_FILE": os.devnull,
        "DRILLYARD_HOME": str(home.root),
        "DRILLYARD_TASK_QUEUE": plan.task_queue,
        "DRILLYARD_DATABASE_URL": servers.postgres_url(plan.ports["postgres"], plan.password),
        "DRILLYARD_INJECTOR_ADDRESS": f"http://{plan.address('guardian')}",
        "DRILLYARD_INJECTOR_TOKEN": plan.token,
    }


def _worker(home: Home, plan: Plan) -> Launch:
    variables = {"DRILLYARD_UI_URL": f"http://127.0.0.1:{UI_PORT}"} | _inherited() | service_settings(home, plan)
    return Launch([*PYTHON, "drillyard.worker", plan.address("worker")], home.folder, variables)


def _guardian(home: Home, plan: Plan) -> Launch:
    command = injector_command(home.injector_state, home.registry, plan.address("guardian"), plan.opened.values())
    return Launch(command, home.folder, _inherited() | {"DRILLYARD_INJECTOR_TOKEN": plan.token})


LAUNCHERS: dict[str, Callable[[Home, Plan], Launch]] = {
    "temporal": _temporal,
    "postgres": _postgres,
    "nats": _nats,
    "worker": _worker,
    "guardian": _guardian,
}


def injector_command(state: Path, registry: Path, listen: str, opened: Iterable[str]) -> list[str]:
    """Starts a guardian, which starts its injector. `opened` are the references of the targets to open at once."""
    command = [*PYTHON, "drillyard.targets.injector", "--state", str(state), "--registry", str(registry)]
    return [*command, "--listen", listen, *(word for reference in opened for word in ("--open", reference))]


def _inherited() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith("TEMPORAL_")}
