"""A real API server, with etcd and the real controllers of replica sets and disruption budgets.

No kubelet, Chaos Mesh or Litmus can run here. A thread stands in for them, and writes the statuses that they would.
"""

import contextlib
import json
import ssl
import subprocess
import threading
import uuid
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from support.bank import plain_authority
from support.brokers import listening
from support.programs import program
from support.servers import free_port
from support.waiting import until

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"
MESH, LITMUS = "chaos-mesh.org/v1alpha1", "litmuschaos.io/v1alpha1"
_KINDS = {
    "NetworkChaos": (MESH, "networkchaos"),
    "ChaosEngine": (LITMUS, "chaosengines"),
    "ChaosResult": (LITMUS, "chaosresults"),
}
_MERGE = {"content-type": "application/merge-patch+json"}


class _ClientForThreads(httpx.Client):
    """With several requests at once, the pool can close a connection that another thread is reading."""

    _turn = threading.Lock()

    def send(self, request, **options):
        with self._turn:
            return super().send(request, **options)


class Kubernetes:
    def __init__(self, folder, port, authority, token):
        self.folder, self._server, self._authority = folder, f"https://127.0.0.1:{port}", authority
        tls, headers = ssl.create_default_context(cafile=authority), {"authorization": f"Bearer {token}"}
        self.api = _ClientForThreads(base_url=self._server, verify=tls, headers=headers, trust_env=False, timeout=60)
        self.injects = self.reverts = True

    def kubeconfig(self, token):
        cluster = {"server": self._server, "certificate-authority": str(self._authority)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }
        (path := self.folder / f"{uuid.uuid4().hex}.kubeconfig").write_text(json.dumps(content))
        return str(path)

    def path(self, version, plural, namespace="shop"):
        return (
            f"/{'apis' if '/' in version else 'api'}/{version}/{f'namespaces/{namespace}/' * bool(namespace)}{plural}"
        )

    def create(self, manifest, namespace="shop", **query):
        plural = _KINDS.get(manifest["kind"], (0, manifest["kind"].lower() + "s"))[1]
        reply = self.api.post(self.path(manifest["apiVersion"], plural, namespace), json=manifest, params=query)
        assert reply.is_success, reply.text
        return reply

    def items(self, version, plural, selector=""):
        return self.api.get(self.path(version, plural), params={"labelSelector": selector}).json().get("items") or []

    def ready_pods(self, app):
        pods = self.items("v1", "pods", f"app={app}")
        return {it["metadata"]["name"] for it in pods if it["status"].get("podIP") and not _is_ending(it)}

    def replica_set(self, app, replicas):
        labels, pod = {"app": app}, {"nodeName": "node", "containers": [{"name": "it", "image": "it"}]}
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        self.create({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": app}, "spec": spec})
        return until(lambda: len(pods := self.ready_pods(app)) == replicas and pods, "the pods")

    def set_up(self):
        """Gives a kubeconfig with only the rights that the project's own manifest grants an injector."""
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}, None)
        for kind, (version, plural) in _KINDS.items():
            group, schema = version.partition("/")[0], {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": versions,
            }
            definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
            self.create(definition | {"metadata": {"name": f"{plural}.{group}"}}, None)
        for version, plural in _KINDS.values():
            until(lambda it=(version, plural): self.api.get(self.path(*it)).is_success, plural)
        for manifest in YAML(typ="safe").load_all(MANIFESTS / "injector-rights.yaml"):
            self.create(manifest)
        token = self.api.post(self.path("v1", "serviceaccounts/drillyard-injector/token"), json={"spec": {}})
        return self.kubeconfig(token.json()["status"]["token"])

    def stand_in(self, stop):
        while not stop.wait(0.2):
            self._as_a_kubelet()
            self._as_chaos_mesh()
            self._as_litmus()

    def _patch(self, version, place, changes):
        self.api.patch(self.path(version, place), json=changes, headers=_MERGE)

    def _as_a_kubelet(self):
        for pod in self.items("v1", "pods"):
            place = f"pods/{pod['metadata']['name']}"
            if _is_ending(pod):
                self.api.delete(self.path("v1", place), params={"gracePeriodSeconds": 0})
            elif not pod["status"].get("podIP"):
                status = {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
                self._patch("v1", f"{place}/status", {"status": status})

    def _as_chaos_mesh(self):
        for chaos in self.items(MESH, "networkchaos"):
            place = f"networkchaos/{chaos['metadata']['name']}"
            if _is_ending(chaos) and self.reverts:
                self._patch(MESH, place, {"metadata": {"finalizers": None}})
            elif "status" not in chaos:
                records = [{"id": "shop/worker-0", "injectedCount": int(self.injects), "recoveredCount": 0}]
                status = {
                    "conditions": [{"type": "AllRecovered", "status": "True"}],
                    "experiment": {"containerRecords": records},
                }
                self._patch(MESH, place, {"metadata": {"finalizers": ["chaos-mesh/records"]}, "status": status})

    def _as_litmus(self):
        for engine in self.items(LITMUS, "chaosengines"):
            name = engine["metadata"]["name"]
            result = f"{name}-{engine['spec']['experiments'][0]['name']}"
            if "status" not in engine:
                self._patch(LITMUS, f"chaosengines/{name}", {"status": {"engineStatus": "initialized"}})
                about = {"name": result, "annotations": {"pod/worker-0": "injected"} if self.injects else {}}
                self.create({"apiVersion": LITMUS, "kind": "ChaosResult", "metadata": about})
            elif engine["spec"]["engineState"] == "stop":
                self._patch(LITMUS, f"chaosengines/{name}", {"status": {"engineStatus": "stopped"}})
                if self.reverts:
                    history = {"targets": [{"kind": "pod", "name": "worker-0", "chaosStatus": "reverted"}]}
                    self._patch(
                        LITMUS,
                        f"chaosresults/{result}",
                        {"metadata": {"annotations": None}, "status": {"history": history}},
                    )


def _is_ending(found):
    return "deletionTimestamp" in found["metadata"]


@contextlib.contextmanager
def running_kubernetes(folder):
    port, store, peers, token = free_port(), free_port(), free_port(), uuid.uuid4().hex
    authority, certificate, key = plain_authority(folder)
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    etcd = [program("etcd"), "--unsafe-no-fsync", f"--listen-peer-urls=http://127.0.0.1:{peers}"]
    etcd += [f"--{each}-client-urls=http://127.0.0.1:{store}" for each in ("listen", "advertise")]
    server = [program("kube-apiserver"), f"--etcd-servers=http://127.0.0.1:{store}", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", "--token-auth-file=tokens"]
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "signing.key"], check=True)
    server += ["--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key"]
    server += ["--service-account-issuer=tests", "--service-cluster-ip-range=10.0.0.0/24"]
    server += ["--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount"]
    cluster, stop = Kubernetes(folder, port, authority, token), threading.Event()
    with listening(etcd, store, folder), listening(server, port, folder), contextlib.ExitStack() as stack:
        stack.callback(cluster.api.close)
        until(lambda: cluster.api.get("/readyz").is_success, "the API server")
        controllers = [program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig(token)}"]
        controllers += ["--controllers=replicaset,disruption", "--secure-port=0", "--leader-elect=false"]
        stack.callback(stack.enter_context(subprocess.Popen(controllers, stderr=subprocess.DEVNULL)).kill)
        cluster.injectors_kubeconfig = cluster.set_up()
        (thread := threading.Thread(target=cluster.stand_in, args=[stop])).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield cluster
