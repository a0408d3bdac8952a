"""Workers, an injector and a client as separate processes, each with a home of its own."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from drillyard.cli import arguments
from drillyard.errors import Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.loading.files import load_target
from drillyard.settings import Settings
from drillyard.stack import standalone_injector
from drillyard.stack.connections import connect_temporal, shared_temporal
from support.programs import program
from support.servers import free_port, running_nats, running_postgres, running_temporal
from support.service import certificate, get, is_ready, processes_in, shared_settings, stderr_so_far
from support.shop import FREEZE, stage
from support.waiting import until
from support.yard import Yard

TOKEN = "a-token-for-this-test"


@pytest.fixture
def hosts(tmp_path):
    """Makes yards that stand for machines. Injectors are asked to stop, so that their targets' processes end."""
    made = []

    def host(name, settings):
        made.append(yard := Yard(tmp_path / name))
        yard.env |= settings
        return yard

    yield host
    for yard in made:
        for process in yard._started:
            process.terminate() if "injector" in process.args else process.kill()
            process.wait()
            if not process.files[1].closed:
                print(*process.args[3:], "\n", stderr_so_far(process))  # Shown if the test failed.


@pytest.mark.timeout(600)
def test_a_drill_over_tls_outlives_the_worker_that_began_it(hosts, shop, temporal, tmp_path):
    with running_postgres(tmp_path) as postgres:
        settings = shared_settings(temporal, postgres)
        secret = {"INJECTOR_TOKEN": TOKEN}
        cert, key = certificate(shop.folder, "127.0.0.1")
        address = f"https://127.0.0.1:{free_port()}"
        shop.target["injector"] = {"address": address, "token": "${INJECTOR_TOKEN}", "ca_file": cert.name}
        drill, target = shop.drill(stage(FREEZE, duration="4s")), shop.target_file()
        client, site = hosts("client", settings), hosts("site", secret)
        first, second = hosts("first", settings | secret), hosts("second", settings | secret)
        health, metrics, other_health = free_port(), free_port(), free_port()

        def failed_checks(**env):
            checks = client.json("doctor", "--target", target, env=env, exits=(0, 3))["checks"]
            return {check["name"].rpartition(": ")[2] for check in checks if check["status"] != "ok"}

        assert failed_checks(**secret) == {"workers", "injector", "effects.charge"}
        injector = site.start("injector", "--target", target, "--tls-cert", cert, "--tls-key", key)
        leaving = first.start(
            *("worker", "--target", target, "--grace", "100ms", "--log-format", "json"),
            *("--health", f"127.0.0.1:{health}"),
        )
        until(lambda: is_ready(health) and shop.link_answers(), "the worker and the target")
        assert "already runs" in site.run("injector", "--target", target, exits=2).stderr

        # The client's own files are gone before the drill is under way, and it has no token.
        submitted = shutil.copytree(shop.folder, tmp_path / "submitted")
        client.run("run", submitted / drill.name, "--id", f"handed-over-{health}", "--detach")
        shutil.rmtree(submitted)
        until(shop.frozen, "the fault")
        leaving.send_signal(signal.SIGTERM)
        second.start(
            *("worker", "--target", target),
            *("--health", f"127.0.0.1:{other_health}", "--metrics", f"127.0.0.1:{metrics}"),
        )
        leaving.wait(120)
        leaving.files[1].seek(0)
        log = [json.loads(line) for line in leaving.files[1]]
        assert leaving.returncode == 0
        assert any(entry["message"].startswith("stopping") for entry in log)
        assert TOKEN not in json.dumps(log)

        result = client.json("watch", f"handed-over-{health}")
        assert (result["verdict"], result["cleanup"]) == ("pass", "confirmed")
        until(
            lambda: (
                'verdict="pass"} 1' in get(metrics, "/metrics").text.replace(',service_name="temporal-core-sdk"', "")
            )
        )
        search = "DrillyardVerdict = 'pass' and DrillyardDrill = 'shop-drill' and DrillyardTarget = '{name}'"
        listing = [program("temporal"), "workflow", "list", "--address", temporal.address, "--disable-config-env"]
        until(lambda: b"handed-over" in subprocess.check_output([*listing, "-q", search.format_map(shop.target)]))
        assert "temporal_activity_execution_latency" in get(metrics, "/metrics").text
        assert failed_checks(**secret) == set()

        shop.target["commands"] = {"stranger": {"inject": ["touch", "ran"], "undo": ["true"]}}
        refused = client.run("run", shop.drill(stage({"kind": "command", "name": "stranger"})), exits=2)
        assert "not registered" in refused.stdout + refused.stderr
        assert not (shop.folder / "ran").exists()

        assert "Deleted 0 runs" in client.run("prune", "--older-than", "1d").stdout
        assert re.match(r"Deleted [12] run", client.run("prune", "--older-than", "1ms").stdout)
        assert not client.home.exists()

    assert get(other_health, "/healthz").status_code == 200
    assert "the evidence database does not answer" in get(other_health, "/readyz").json()["problems"]
    injector.terminate()
    site.finish(injector)
    assert processes_in(shop.folder) == []


def test_cutting_the_path_to_the_injector_lifts_the_fault(tmp_path):
    """The scenario runs in network namespaces of its own, so it touches none of this machine's interfaces."""
    program("temporal"), program("postgres")
    unprivileged = [] if Path("/proc/self").stat().st_uid == 0 else ["--map-current-user", "--keep-caps"]
    scenario = [sys.executable, "-m", "stack.severed", tmp_path]

    done = subprocess.run(
        [program("unshare"), "--net", *unprivileged, *scenario],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["verdict"], result["cleanup"]) == ("finished", "pass", "confirmed"), result
    assert result["stages"][0]["attempts"] >= 2


async def test_temporal_is_found_through_a_profile(temporal, tmp_path, monkeypatch):
    (tmp_path / "temporal.toml").write_text(f'[profile.team]\naddress = "{temporal.address}"\napi_key = "k"\n')
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("TEMPORAL_PROFILE", "team")
    with pytest.raises(Unavailable, match="cannot be reached"):
        await connect_temporal(shared_temporal(Settings()))  # An API key turns TLS on, which this server lacks.

    monkeypatch.setenv("TEMPORAL_TLS", "false")
    assert (await connect_temporal(shared_temporal(Settings()))).namespace == "default"

    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    with pytest.raises(Invalid, match="has no namespace elsewhere"):
        await connect_temporal(shared_temporal(Settings()))


@pytest.mark.parametrize(
    ("token", "tls", "message"),
    [
        ("", (None, None), "needs a token"),
        (TOKEN, (Path("cert.pem"), None), "must be given together"),
        (TOKEN, (Path("no-cert.pem"), Path("no-key.pem")), "cannot be used"),
    ],
)
def test_an_injector_with_bad_settings_does_not_start(shop, tmp_path, monkeypatch, token, tls, message):
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DRILLYARD_INJECTOR_TOKEN", token)

    with pytest.raises(Invalid, match=message):
        standalone_injector.exec_injector([load_target(shop.target_file())], None, *tls)


def test_two_targets_of_one_name_are_refused(shop):
    with pytest.raises(Invalid, match="2 of the targets are named"):
        arguments.targets([str(shop.target_file())] * 2)


SECRETS = ("DRILLYARD_INJECTOR_TOKEN", "EVIDENCE_DB_PASSWORD", "MESH_DB_PASSWORD", "TEMPORAL_DB_PASSWORD")


def compose(tmp_path, secrets):
    file = Path(__file__).parents[2] / "docker-compose.yml"
    command = [program("docker-compose"), "-f", file, "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(command, env={"HOME": str(tmp_path), **secrets}, capture_output=True, text=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_the_compose_file_has_no_default_secret(tmp_path, missing):
    done = compose(tmp_path, {name: "x" for name in SECRETS if name != missing})

    assert done.returncode != 0
    assert missing in done.stderr


def test_compose_services_are_pinned_checked_unprivileged_and_on_loopback(tmp_path):
    services = json.loads(compose(tmp_path, dict.fromkeys(SECRETS, "x")).stdout)["services"]

    assert {"temporal", "temporal-ui", "evidence", "nats", "worker", "mesh"} <= set(services)
    for name, service in services.items():
        assert "build" in service or re.search(r":\d+\.\d+", service["image"]), name
        assert "healthcheck" in service or service["restart"].startswith("on-failure"), name
        assert service["user"].partition(":")[0] not in ("0", "root"), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name


@pytest.fixture
def own_servers(tmp_path):
    """The mesh's names are fixed, so it cannot share servers with other tests' meshes."""
    with running_temporal(tmp_path) as temporal, running_postgres(tmp_path) as postgres, running_nats(tmp_path) as nats:
        yield temporal, postgres, nats


@pytest.mark.alone
def test_the_compose_file_s_commands_and_settings_load_and_probe_the_mesh(own_servers, hosts, tmp_path):
    """As separate processes: each container's host name and port becomes a loopback address."""
    temporal, postgres, nats = own_servers
    secrets = {**dict.fromkeys(SECRETS, postgres.password), "DRILLYARD_INJECTOR_TOKEN": TOKEN}
    services = json.loads(compose(tmp_path, secrets).stdout)["services"]
    health, injector = free_port(), f"127.0.0.1:{free_port()}"
    moved = {
        "temporal:7233": temporal.address,
        "nats:4222": nats.address,
        "evidence:5432": postgres.address,
        "mesh-db:5432": postgres.address,
        "mesh:7070": injector,
        "0.0.0.0:7070": injector,
        "0.0.0.0:8080": f"127.0.0.1:{health}",
        "0.0.0.0:9090": f"127.0.0.1:{free_port()}",
    }
    settings = shared_settings(temporal, postgres)
    own = {name: str(free_port()) for name in services["mesh"]["environment"] if name.startswith("DRILLYARD_PORT_")}
    own |= {"DRILLYARD_STACK_MESH_HOST": "127.0.0.2", "DRILLYARD_TASK_QUEUE": settings["DRILLYARD_TASK_QUEUE"]}

    def here(text):
        return re.sub(r"[\w.-]+:\d{4}\b", lambda found: moved.get(found[0], found[0]), text)

    for name in ("mesh", "worker"):
        environment = {key: here(value) for key, value in services[name]["environment"].items()}
        hosts(name, environment | own).start(*map(here, services[name]["command"]))
    until(lambda: is_ready(health), "the worker")

    hosts("client", settings).run("run", "demo", "--id", "composed", "--set", "baseline=10m", "--detach")

    # A verdict would depend on the speed of the machine. That orders arrive and probes are read does not.
    async def probed():
        store = await Store.connect(postgres.dsn)
        records = [entry.record() async for entry in store.entries("composed")]
        await store.close()
        return {record.probe for record in records if record.kind == "sample" and record.value is not None}

    until(lambda: {"queue_depth", "tokens"} <= asyncio.run(probed()) or time.sleep(0.5), "the probes", within=150)
    query = [program("psql"), postgres.dsn.removesuffix("drillyard") + "procurement", "-Atc", "select ref from orders"]
    assert until(lambda: subprocess.check_output(query) or time.sleep(0.5), "an order")
