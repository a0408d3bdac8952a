"""The mesh's worker-loss drill, unchanged, with each planner in a container."""

import json
import os
import sys
from pathlib import Path

import pytest

from drillyard.spec.variables import mentioned
from drillyard.stack.home import Home
from drillyard.targets.procurement import catalog
from support.podman import running_podman
from support.servers import free_port

pytestmark = [pytest.mark.frameworks, pytest.mark.alone]
# The container starts before the rest of the mesh, and its planner cannot work until that is up.
PLANNER = 'until "$0" -P -m drillyard.targets.procurement planner "$1"; do sleep 0.5; done'


@pytest.mark.parametrize(("name", "exits"), [("procurement-naive", 1), ("procurement", 0)])
def test_the_worker_loss_drill_kills_a_planners_container(yard, nats, tmp_path, name, exits):
    target, plan = catalog.target(name, {}), Home(yard.home).plan()
    values = {it: str(free_port()) for it, _ in mentioned(target) if it.startswith("DRILLYARD_PORT_")}
    values |= {f"DRILLYARD_STACK_{it.upper()}": plan.address(it) for it in ("temporal", "postgres")}
    values |= {"DRILLYARD_STACK_NATS": nats.address, "DRILLYARD_STACK_POSTGRES_PASSWORD": plan.password}
    settings = json.dumps(target["env"]).replace("${DRILLYARD_STACK_MESH_HOST:-127.0.0.1}", "127.0.0.1")
    for variable, value in values.items():
        settings = settings.replace(f"${{{variable}}}", value)
    options = [f"--env={variable}={value}" for variable, value in json.loads(settings).items()]
    options += [f"--volume={it}:{it}:ro" for it in {Path(__file__).parents[3], sys.prefix, sys.base_prefix} - {"/usr"}]
    options += ["--volume=/etc/ld.so.cache:/etc/ld.so.cache:ro"]
    count = target["processes"]["planner"]["replicas"]
    with running_podman(rootless=bool(os.geteuid())) as podman:
        containers = [f"planner-{replica + 1}" for replica in range(count)]
        for replica, container in enumerate(containers):
            podman.run(container, "sh", "-c", PLANNER, sys.executable, replica, options=options)
        started = {it: podman.state(it, "Pid") for it in containers}
        target["processes"]["planner"] = {"container": "planner-{number}", "replicas": count}
        target["env"]["DOCKER_HOST"] = podman.host
        (file := tmp_path / "mesh.json").write_text(json.dumps(target))

        result = yard.json("run", "experiments/worker-loss", "--target", file, env=values, exits=exits)

        print(result["reason"], [(check["check"], check["value"]) for check in result["checks"]])
        assert [finding["subject"] for finding in result["findings"]] == ["oldest_job <= 6s"] * exits
        assert (result["stages"][0]["faults"][0]["hits"], result["cleanup"]) == (1, "confirmed")
        assert {podman.state(it) for it in containers} == {"running"}
        assert sum(podman.state(it, "Pid") != started[it] for it in containers) == 1
