"""The processes of a local stack. `launching.py` has the command of each one that the supervisor starts."""

import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class Service:
    stop_within: float
    """Seconds between the request to stop and SIGKILL."""
    stop_signal: signal.Signals = signal.SIGTERM
    kill_children: bool = False
    listens_on: str | None = None
    """The entry of `Plan.ports` that `ps` shows as its address."""
    extra_ports: tuple[str, ...] = ()
    log_name: str | None = None
    """Where it is not the service's own name."""


# In the order that `ps` lists them.
PROCESSES = {
    "temporal": Service(10.0, listens_on="temporal", extra_ports=("ui",)),
    "postgres": Service(30.0, signal.SIGINT, kill_children=True, listens_on="postgres"),
    "nats": Service(10.0, listens_on="nats"),
    "worker": Service(10.0, kill_children=True, listens_on="worker"),
    # These two may have undo commands to run. Their children are left to them and to `sweep`, because a daemon
    # of the user's that the injector restarted must go on running.
    "injector": Service(30.0, listens_on="guardian"),
    "guardian": Service(120.0, log_name="injector"),
    "supervisor": Service(240.0),
}
SERVERS = ("temporal", "postgres", "nats")
# The guardian runs the injector, so the supervisor starts and stops only the guardian.
SERVER_USERS = ("worker", "guardian")
SUPERVISED = (*SERVER_USERS, *SERVERS)
# What a drill needs, in the order of starting.
CORE = ("temporal", "worker", "guardian", "postgres")
