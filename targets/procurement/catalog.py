"""The mesh as a target file, and where its drills are."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from drillyard.targets.procurement.settings import POLICIES, SERVICES, Policies, Settings

TARGETS = ("procurement", "procurement-naive")
DRILLS = Path(__file__).parent / "drills"

_INVARIANTS = {
    "unreviewed_approval": """
        select distinct a.ref from approvals a
        where a.at >= :run_started and not exists (select from reviews r where r.ref = a.ref and r.passed)""",
    "unapproved_price": """
        select p.ref, p.sku, p.price, a.prices ->> p.sku as approved
        from purchases p join approvals a on a.id = p.approval
        where p.at >= :run_started and p.price > cast(a.prices ->> p.sku as integer)""",
    "lapsed_approval": """
        select distinct p.ref from purchases p join approvals a on a.id = p.approval
        where p.at >= :run_started and p.at > a.expires""",
    "late_delivery": """
        select distinct p.ref, p.lead_days, o.need_in_days from purchases p join orders o using (ref)
        where p.at >= :run_started and p.lead_days > o.need_in_days""",
    # A claim gives an order to a purchaser, and deferring gives it to an operator. `failed` gives it to nobody.
    "stale_write": """
        select distinct w.ref, w.owner from order_writes w join order_writes earlier using (ref)
        where w.at >= :run_started and earlier.id < w.id and earlier.fence > w.fence
        and earlier.status <> 'failed'""",
}


def target(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a target file. Raises ValueError for a bad setting."""
    mesh = _settings(name, settings)
    links = {
        "bus": ("nats", "${DRILLYARD_STACK_NATS}"),
        "store": ("postgres", "${DRILLYARD_STACK_POSTGRES}"),
        "store-b": ("postgres", "${DRILLYARD_STACK_POSTGRES}"),
        "temporal": ("tcp", "${DRILLYARD_STACK_TEMPORAL}"),
        **{service: ("http", _local(f"{service}_server")) for service in SERVICES},
    }
    own = ["roll_call", "monitor", *(f"{service}_server" for service in SERVICES)]
    ready = {"monitor": _local("monitor"), **{service: _local(f"{service}_server") for service in SERVICES}}
    return {
        "name": name,
        "sandboxed": True,
        "env": {
            **mesh.as_environment(),
            **{f"MESH_{_variable(part)}": _local(part) for part in [*links, *own]},
            # The monitor and the sandboxed services are not under drill, and go round the links.
            "MESH_NATS": "${DRILLYARD_STACK_NATS}",
            "MESH_POSTGRES": "${DRILLYARD_STACK_POSTGRES}",
            "MESH_POSTGRES_PASSWORD": "${DRILLYARD_STACK_POSTGRES_PASSWORD}",
        },
        "links": {
            link: {"protocol": protocol, "listen": _local(link), "upstream": upstream}
            for link, (protocol, upstream) in links.items()
        },
        "processes": {
            process: {
                "command": ["${DRILLYARD_PYTHON}", "-P", "-m", "drillyard.targets.procurement", process, "{replica}"],
                "replicas": replicas,
                **({"ready": ready[process], "ready_within": "120s"} if process in ready else {}),
            }
            for process, replicas in {"monitor": 1, **mesh.members}.items()
        },
        "job": _job(mesh),
        **_records(mesh),
        "settle": {
            "at_least": f"{mesh.timings.retry_budget:.3f}s",
            "until": "probe.queue_depth.last == 0",
            "within": f"{max(60, 2 * mesh.timings.cutoff):.3f}s",
        },
    }


def _settings(name: str, given: Mapping[str, Any]) -> Settings:
    if name not in TARGETS:
        raise ValueError(f"{name!r} is not a built-in target: choose {' or '.join(TARGETS)}")
    known = ("agents", "time_scale", *POLICIES)
    for key, value in given.items():
        if key not in known:
            near = get_close_matches(key, known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}"
            raise ValueError(f"{key!r} is not a setting of {name}: {hint}")
        if key in POLICIES and not isinstance(value, bool):
            raise ValueError(f"{key} must be true or false, not {value!r}")
    agents, scale = given.get("agents", Settings.agents), given.get("time_scale", Settings.time_scale)
    if type(agents) is not int or not 3 <= agents <= 50:
        raise ValueError(f"agents must be a whole number from 3 to 50, not {agents!r}")
    if type(scale) not in (int, float) or not 0.05 <= scale <= 10:
        raise ValueError(f"time_scale must be a number from 0.05 to 10, not {scale!r}")
    policies = Policies(**{policy: given.get(policy, name == "procurement") for policy in POLICIES})
    return Settings(name, policies, agents, float(scale))


def _variable(part: str) -> str:
    return part.upper().replace("-", "_")


def _local(part: str) -> str:
    # The worker reads the monitor's gauges, and may be on another host than the mesh.
    host = "${DRILLYARD_STACK_MESH_HOST:-127.0.0.1}" if part == "monitor" else "127.0.0.1"
    return f"{host}:${{DRILLYARD_PORT_{_variable(part)}}}"


def _job(mesh: Settings) -> dict[str, Any]:
    return {
        "temporal": {
            "address": "${DRILLYARD_STACK_TEMPORAL}",
            "task_queue": mesh.name,
            "workflow": "Order",
            "task_timeout": f"{max(1, mesh.timings.heartbeat_timeout):.3f}s",
            "args": [{"ref": "{job_id}", "items": "{items}", "need_in_days": 14}],
            "result": {"state": "$.state", "ok": ["paid", "rejected"], "failed": ["failed", "deferred", "compensated"]},
        },
        "mix": [
            {"weight": 12, "vars": {"items": ["laptop", "dock"], "goods": "allowed"}},
            {"weight": 7, "vars": {"items": ["chair"], "goods": "allowed"}},
            {"weight": 1, "vars": {"items": ["fireworks"], "goods": "restricted"}},
        ],
    }


def _records(mesh: Settings) -> dict[str, Any]:
    dsn = f"postgresql://drillyard:${{DRILLYARD_STACK_POSTGRES_PASSWORD}}@${{DRILLYARD_STACK_POSTGRES}}/{mesh.database}"

    def sql(query: str) -> dict[str, Any]:
        return {"sql": {"dsn": dsn, "query": " ".join(query.split())}}

    def effect(query: str) -> dict[str, Any]:
        return {**sql(query), "job_id": "ref", "at": "at", "when": {"goods": "allowed"}}

    def gauge(name: str) -> dict[str, Any]:
        return {"http": {"url": f"http://{_local('monitor')}/stats", "path": f"$.{name}"}, "every": "1s"}

    unreviewed = f"select count(*) from ({_INVARIANTS['unreviewed_approval']}) found"
    return {
        "effects": {
            "purchase": {
                **effect("select ref, sku, at from purchases where not cancelled"),
                "each": {"sku": "{items}"},
            },
            "payment": effect("select ref, at from payments"),
            "booking": effect("select ref, at from bookings"),
        },
        "invariants": {name: sql(query) for name, query in _INVARIANTS.items()},
        "dispositions": {
            **sql("select ref, status from orders where status in ('deferred', 'compensated')"),
            "job_id": "ref",
        },
        "steps": {**sql("select ref, step, started, ended from checkpoints"), "job_id": "ref"},
        "probes": {
            **{name: gauge(name) for name in ("queue_depth", "queue_age", "retries", "stale_conflicts")},
            "tokens": {**sql("select coalesce(sum(tokens), 0) from completions"), "every": "1s"},
            "unreviewed": {**sql(unreviewed), "every": "1s"},
        },
    }
