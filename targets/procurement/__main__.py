"""`python -m drillyard.targets.procurement PROCESS REPLICA`. Each kind of process imports only what it needs."""

import gc
import logging
import sys
from collections.abc import Coroutine

import uvloop

from drillyard.targets.procurement.settings import ROLES, SERVICES, current


def _life_of(process: str, replica: int) -> Coroutine[None, None, None]:
    if process == "monitor":
        from drillyard.targets.procurement import monitor

        return monitor.run(current())
    if process in SERVICES:
        from drillyard.targets.procurement import sandbox

        return sandbox.run(current(), process)

    # nats-py imports aiohttp, if it can, for WebSockets. That would double what an agent takes to start.
    sys.modules["aiohttp"] = None  # type: ignore[assignment]
    if process in ROLES:
        from drillyard.targets.procurement import agent

        return agent.run(current(), process, replica)
    from drillyard.targets.procurement import coordinator

    return coordinator.run(current(), replica)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    # Imports make no garbage worth the time that collecting it takes.
    gc.disable()
    life = _life_of(sys.argv[1], int(sys.argv[2]))
    gc.freeze()
    gc.enable()
    uvloop.run(life)
