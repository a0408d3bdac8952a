"""`python -m drillyard.targets.procurement PROCESS REPLICA`. Each kind of process imports only what it needs."""

import logging
import sys

import uvloop

from drillyard.targets.procurement.settings import ROLES, SERVICES, current


async def main(process: str, replica: int) -> None:
    if process == "monitor":
        from drillyard.targets.procurement import monitor

        return await monitor.run(current())
    if process in SERVICES:
        from drillyard.targets.procurement import sandbox

        return await sandbox.run(current(), process)

    # nats-py imports aiohttp, if it can, for WebSockets. That would double what an agent takes to start.
    sys.modules["aiohttp"] = None  # type: ignore[assignment]
    if process in ROLES:
        from drillyard.targets.procurement import agent

        return await agent.run(current(), process, replica)
    from drillyard.targets.procurement import coordinator

    return await coordinator.run(current(), replica)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    uvloop.run(main(sys.argv[1], int(sys.argv[2])))
