"""Faults on pods, and experiments, against a real API server and with only the rights that our manifest grants."""

import asyncio
import json
import uuid

import pytest
from ruamel.yaml import YAML

from drillyard.client.host_trials import remarks_on
from drillyard.spec.registry import resolve
from drillyard.targets.injector.control.sweep import sweep, sweep_cluster
from support.injector import eventually
from support.kubernetes import LITMUS, MANIFESTS, MESH, running_kubernetes

pytestmark = pytest.mark.frameworks
ABOUT = {"name": "slow", "namespace": "shop"}
ENGINE = {
    "experiments": [
        {
            "name": "pod-network-latency",
            "spec": {"components": {"env": [{"name": "TOTAL_CHAOS_DURATION", "value": "9999"}]}},
        }
    ]
}
EXPERIMENTS = {
    "networkchaos": {"apiVersion": MESH, "kind": "NetworkChaos", "metadata": ABOUT, "spec": {"action": "delay"}},
    "chaosengines": {"apiVersion": LITMUS, "kind": "ChaosEngine", "metadata": ABOUT, "spec": ENGINE},
}
each_tool = pytest.mark.parametrize("plural", EXPERIMENTS)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    yield running
    running.injects = running.reverts = True


def pods(bench, cluster, replicas, **fault):
    app = f"a{uuid.uuid4().hex[:8]}"
    before = cluster.replica_set(app, replicas) if replicas else set()
    process = {"pods": {"namespace": "shop", "selector": f"app={app}"}}
    target = bench.target(processes={"worker": process}, env={"KUBECONFIG": cluster.injectors_kubeconfig})
    return bench.run(target, {"process": "worker", **fault}), app, before


def experiment(bench, cluster, plural, **settings):
    (bench.folder / "chaos.yaml").write_text(json.dumps(EXPERIMENTS[plural]))
    experiments = {"slow": {"manifest": "chaos.yaml", **settings}}
    target = bench.target(experiments=experiments, env={"KUBECONFIG": cluster.injectors_kubeconfig})
    run = bench.run(target, {"kind": "experiment", "name": "slow"}, duration="60s")
    return (
        run,
        resolve(target, {}),
        lambda: cluster.items(EXPERIMENTS[plural]["apiVersion"], plural, f"drillyard.io/run={run.id}"),
    )


@pytest.mark.parametrize(("kind", "replaced"), [("kill", 1), ("terminate", 1), ("restart", 3)])
async def test_pods_are_removed_and_the_rollback_waits_for_their_successors(bench, cluster, kind, replaced):
    run, app, before = pods(bench, cluster, 3, kind=kind)
    await run.inject()
    await run.hits(replaced)
    lease, after = await run.revert(), cluster.ready_pods(app)
    assert (lease.leftovers, lease.detail, len(after), len(before - after)) == ([], "", 3, replaced)


async def test_an_eviction_that_a_disruption_budget_forbids_is_no_hit(bench, cluster):
    run, app, before = pods(bench, cluster, 1, kind="terminate")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
    cluster.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
    lease = await run.inject()
    assert "disruption budget" in lease.detail and lease.faults[0].count == 0
    assert ((await run.revert()).leftovers, cluster.ready_pods(app)) == ([], before)


async def test_a_pod_that_nothing_would_replace_is_left_alone(bench, cluster):
    run, app, _ = pods(bench, cluster, 0, kind="kill")
    about, spec = {"name": app, "labels": {"app": app}}, {"containers": [{"name": "it", "image": "it"}]}
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec})
    await eventually(lambda: cluster.ready_pods(app))
    assert "has no controller" in (await run.inject()).detail and cluster.ready_pods(app) == {app}


@each_tool
async def test_an_experiment_carries_its_expiry_hits_by_its_status_and_is_removed(bench, cluster, plural):
    run, target, made = experiment(bench, cluster, plural)
    assert not any([it.is_fatal async for it in remarks_on(run.ticket.drill.stages[0].faults[0], target)])
    await run.inject()
    assert (await run.hits(1)).hits[0].on.endswith("/worker-0")
    [spec] = [json.dumps(it["spec"]) for it in made()]
    assert '"duration": "65s"' in spec or ('"value": "65"' in spec and "9999" not in spec)
    assert ((await run.revert()).leftovers, made()) == ([], [])


@each_tool
async def test_an_experiment_that_injects_nothing_is_no_hit(bench, cluster, plural):
    cluster.injects = False
    run, _, made = experiment(bench, cluster, plural)
    await run.inject()
    await eventually(lambda: "status" in made()[0])
    lease = await run.revert()
    assert "showed no injection" in lease.detail and (lease.faults[0].count, made()) == (0, [])


@each_tool
async def test_a_fault_that_its_controller_does_not_take_back_is_a_leftover(own, cluster, plural):
    cluster.reverts = False
    run, _, made = experiment(own, cluster, plural, undone_within="2s")
    await run.inject()
    await run.hits(1)
    [leftover] = (await run.revert()).leftovers
    assert "check its controller" in leftover and made()
    cluster.reverts = True
    assert (await own.client.sweep(), made()) == ([], [])


@each_tool
@pytest.mark.parametrize("journal", ["kept", "lost"])
async def test_a_sweep_finds_an_experiment_after_a_crash(own, cluster, plural, journal):
    run, target, made = experiment(own, cluster, plural)
    await run.inject()
    await run.hits(1)
    await own.host.kill_both()
    sweeping = (
        sweep_cluster(target) if journal == "lost" else asyncio.to_thread(sweep, own.host.state, stop_processes=False)
    )
    assert (await sweeping, made()) == ([], [])


def test_the_manifests_are_accepted_under_the_strictest_pod_security(cluster):
    about = {"name": "strict", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": about}, None)
    manifests = [each for file in sorted(MANIFESTS.iterdir()) for each in YAML(typ="safe").load_all(file)]
    replies = [cluster.create(each, "strict", fieldValidation="Strict") for each in manifests]
    assert len(replies) == 6 and [it.headers["warning"] for it in replies if "warning" in it.headers] == []
