"""What can be set on the mesh: its policies, its size and the speed of its clock."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Self


@dataclass(frozen=True)
class Policies:
    """The defences. The naive profile has none of them, the hardened one all. docs/mesh.md describes each."""

    async_checkpoints: bool = False
    hedging: bool = False
    retry_budget: bool = False
    shrinking_deadlines: bool = False
    heartbeats: bool = False
    resume_work: bool = False
    idempotency_keys: bool = False
    read_before_write: bool = False
    deduplicate_events: bool = False
    recheck_price: bool = False
    recheck_approval: bool = False
    strict_replies: bool = False
    require_review: bool = False
    compensation: bool = False
    fencing: bool = False
    shedding: bool = False
    cached_quotes: bool = False


POLICIES = tuple(field.name for field in fields(Policies))


@dataclass(frozen=True)
class Timings:
    """Seconds at full scale. Both profiles have the same."""

    cutoff: float = 45
    step_timeout: float = 35
    call_timeout: float = 7.5
    retry_budget: float = 15
    hedge_after: float = 5
    backoff: float = 1
    closing_reserve: float = 2.5
    hop_reserve: float = 0.25
    heartbeat_timeout: float = 10
    lease: float = 7.5
    default_ack_wait: float = 30
    quote_life: float = 20
    approval_life: float = 10
    model_turn: float = 0.4
    quoting: float = 0.5

    def scaled(self, scale: float) -> "Timings":
        return Timings(**{field.name: getattr(self, field.name) * scale for field in fields(self)})


# The shares of the roles, in the order in which a small mesh gives each a process of its own.
ROLES = {"planner": 3, "retriever": 8, "purchaser": 4, "reviewer": 3, "pricing": 3, "approver": 2, "supervisor": 1}
_HOSTS = {"reviewer": "retriever", "pricing": "retriever", "approver": "purchaser", "supervisor": "purchaser"}
SERVICES = ("suppliers", "payments", "model")
COORDINATORS = 2


@dataclass(frozen=True)
class Settings:
    name: str = "procurement"
    policies: Policies = Policies()
    agents: int = 24
    time_scale: float = 0.2

    @cached_property
    def timings(self) -> Timings:
        return Timings().scaled(self.time_scale)

    @property
    def database(self) -> str:
        return self.name.replace("-", "_")

    @property
    def roster(self) -> dict[str, int]:
        """How many agents each role has."""
        counts = dict.fromkeys(list(ROLES)[: self.agents], 1)
        for _ in range(self.agents - len(counts)):
            counts[min(counts, key=lambda role: (counts[role] + 0.5) / ROLES[role])] += 1
        return counts

    @property
    def members(self) -> dict[str, int]:
        """Every process that answers the monitor's roll call, with its replicas."""
        return {**self.roster, "coordinator": COORDINATORS, **dict.fromkeys(SERVICES, 1)}

    def roles_of(self, process: str) -> list[str]:
        """With fewer agents than roles, some agents have several."""
        return [process, *(role for role, host in _HOSTS.items() if host == process and role not in self.roster)]

    def as_environment(self) -> dict[str, str]:
        return {
            "MESH_NAME": self.name,
            "MESH_POLICIES": ",".join(name for name in POLICIES if getattr(self.policies, name)) or "none",
            "MESH_AGENTS": str(self.agents),
            "MESH_TIME_SCALE": str(self.time_scale),
        }

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        chosen = environment["MESH_POLICIES"].split(",")
        policies = Policies(**{name: name in chosen for name in POLICIES})
        agents, scale = int(environment["MESH_AGENTS"]), float(environment["MESH_TIME_SCALE"])
        return cls(environment["MESH_NAME"], policies, agents, scale)


@cache
def current() -> Settings:
    return Settings.from_environment(os.environ)


def address(of: str) -> tuple[str, int]:
    host, _, port = os.environ[f"MESH_{of.upper()}"].rpartition(":")
    return host, int(port)
