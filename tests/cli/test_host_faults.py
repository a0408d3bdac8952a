"""Deploys, a full disk and a clock's step, each on a broken service and on a sound one."""

import json
import sys

import pytest

from support.shop import SERVICE, stage

DEPOT = SERVICE.with_name("depot_service.py")


def depot(shop, mode, replicas=1):
    command = [sys.executable, "-S", str(DEPOT), str(shop.api_port)]
    process = {"command": command, "env": {"MODE": mode}, "replicas": replicas, "ready": {"log": "ready"}}
    shop.target |= {"links": {}, "processes": {"depot": process}}


def findings(yard, drill, broken):
    return [(it["kind"], it["subject"]) for it in yard.json("run", drill, exits=int(broken))["findings"]]


@pytest.mark.parametrize("mode", ["later", "later drains"])
def test_a_worker_that_ignores_sigterm_loses_jobs_in_a_rolling_restart(yard, shop, mode):
    depot(shop, mode, replicas=2)
    shop.target["settle"] = "2s"
    drill = shop.drill(stage({"kind": "restart", "process": "depot", "grace": "3s"}, duration="6s"))
    assert findings(yard, drill, broken := mode == "later") == [("omission", "charge")] * broken


def test_a_rolling_restart_that_its_stage_cuts_short_is_no_pass(yard, shop):
    depot(shop, "", replicas=2)
    result = yard.json("run", shop.drill(stage({"kind": "restart", "process": "depot", "grace": "3s"})), exits=3)
    assert "it restarted only 1 of 2 replicas" in result["reason"]


@pytest.mark.parametrize("mode", ["drains swallows", "drains"])
def test_a_service_that_swallows_enospc_loses_writes(yard, shop, mode):
    depot(shop, mode)
    drill = shop.drill(stage({"kind": "disk_full", "process": "depot"}))
    assert findings(yard, drill, broken := "swallows" in mode) == [("omission", "charge")] * broken


@pytest.mark.parametrize("mode", ["drains approves", "drains approves rechecks"])
def test_a_clock_step_exposes_an_approval_used_after_its_expiry(yard, shop, mode):
    depot(shop, mode)
    shop.target["invariants"] = {"expired": {"http": {"url": shop.url}}}
    drill = shop.drill(stage({"kind": "clock", "process": "depot", "offset": "2h"}))
    assert findings(yard, drill, broken := "rechecks" not in mode) == [("invariant", "expired")] * broken


def test_init_describes_a_compose_files_containers(own_yard, tmp_path):
    services = {
        "db": {"image": "postgres", "ports": ["5433:5432"], "container_name": "the-db"},
        "api": {"build": ".", "ports": ["127.0.0.1:${API_PORT:-8080}:80"]},
        "worker": {"build": ".", "deploy": {"replicas": 3}},
        "debug": {"image": "debug", "profiles": ["debug"]},
    }
    (tmp_path / "compose.yaml").write_text(json.dumps({"name": "Shop", "services": services}))
    own_yard.run("init", "--compose", "compose.yaml", cwd=tmp_path)
    target = (tmp_path / "target.yaml").read_text()
    assert all(it in target for it in ("the-db", "shop-api-1", "shop-worker-{number}", "127.0.0.1:8080/"))
    assert "debug" not in target
    checked = own_yard.run("validate", "drill.yaml", cwd=tmp_path, env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert "restart of process worker" in checked.stdout
    assert "does not undo" in checked.stderr and "was not checked" in checked.stderr
