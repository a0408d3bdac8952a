"""Does a kill at `after_write` land after the write has taken effect and before the client hears so?

A kill has landed if the upstream's own records hold exactly one more write of the dead process than it heard of.
The peer is the same kill with no trigger.

    uv run python benchmarks/triggers.py [--kills 100]
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.injector import Bench, Host, eventually
from support.servers import running_nats, running_postgres
from support.upstreams import UPSTREAMS, writing

REPLICAS = 5


async def landed(bench, upstream, kills, trigger):
    target, dead = upstream.target(bench, REPLICAS), []
    while len(dead) < kills:
        count = min(REPLICAS, kills - len(dead))
        run = await bench.run(target, {"kind": "kill", "process": "worker", "count": count, **trigger}).hold()
        pids = await writing(bench, target)
        await run.inject()
        hits = (await run.hits(count)).hits
        dead += [pid for pid in pids if any(f"(pid {pid})" in hit.on for hit in hits)]
        await run.stop_renewing()
        await run.release(keep_open=len(dead) < kills)
    return (await upstream.unheard(bench, dead)).count(1)


async def measure(folder, servers, kills):
    bench, missed = Bench(Host(folder).start(), folder), False
    try:
        await eventually(bench.client.status)
        print(f"{'protocol':<10}{'after_write':>14}{'no trigger':>14}")
        for protocol, serve in UPSTREAMS.items():
            async with serve(servers.get(protocol)) as upstream:
                aimed = await landed(bench, upstream, kills, {"at": {"link": "up", "moment": "after_write"}})
                blind = await landed(bench, upstream, kills, {})
            print(f"{protocol:<10}{f'{aimed} of {kills}':>14}{f'{blind} of {kills}':>14}", flush=True)
            missed |= aimed < kills
    finally:
        await bench.client.aclose()
        bench.host.close()
    return int(missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100, help="on each protocol")
    kills = parser.parse_args().kills
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            "nats": stack.enter_context(running_nats(folder)),
            "postgres": stack.enter_context(running_postgres(folder)),
        }
        return asyncio.run(measure(folder, servers, kills))


if __name__ == "__main__":
    sys.exit(main())
