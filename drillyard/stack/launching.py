"""The command and environment of each service of a home."""

import os
import sys
from pathlib import Path

from drillyard.stack import servers
from drillyard.stack.home import Home, Plan
from drillyard.stack.servers import Launch

# -P: a project's own `drillyard.py` or `typer.py` in the working folder must not be imported.
PYTHON = (sys.executable, "-P", "-m")


def launch(name: str, home: Home, plan: Plan) -> Launch:
    cache, folder, port = Path(plan.cache), home.folder / name, plan.ports[name]
    if name == "temporal":
        return servers.temporal(cache, folder, port, plan.ports["ui"])
    if name == "postgres":
        return servers.postgres(cache, folder, port, plan.password)
    if name == "nats":
        return servers.nats(cache, folder, port)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("TEMPORAL_")}
    if name == "worker":
        command = [*PYTHON, "drillyard.worker", plan.address("worker")]
        return Launch(command, home.folder, inherited | _worker_environment(home, plan))
    command = [*PYTHON, "drillyard.targets.injector", "--state", str(home.injector_state)]
    command += ["--registry", str(home.registry), "--listen", plan.address("guardian")]
    command += [word for reference in plan.opened.values() for word in ("--open", reference)]
    return Launch(command, home.folder, inherited | {"DRILLYARD_INJECTOR_TOKEN": plan.token})


def _worker_environment(home: Home, plan: Plan) -> dict[str, str]:
    """The same settings that a worker of a shared service is given."""
    return {
        "TEMPORAL_ADDRESS": plan.address("temporal"),
        "TEMPORAL_CONFIG_FILE": os.devnull,
        "DRILLYARD_HOME": str(home.root),
        "DRILLYARD_TASK_QUEUE": plan.task_queue,
        "DRILLYARD_DATABASE_URL": servers.postgres_url(plan.ports["postgres"], plan.password),
        "DRILLYARD_INJECTOR_ADDRESS": f"http://{plan.address('guardian')}",
        "DRILLYARD_INJECTOR_TOKEN": plan.token,
    }
