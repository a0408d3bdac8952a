"""Does a kill at `after_write` land after the write has taken effect and before the client hears so?

A kill has landed if the upstream's own records hold exactly one more write of the dead process than it heard of.
The peer is the same kill with no trigger.

    uv run python benchmarks/triggers.py [--kills 100] [--only PROTOCOL]
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.brokers import running_kafka, running_rabbitmq, running_redis
from support.injector import Bench, Host, eventually
from support.programs import program
from support.servers import running_nats, running_postgres
from support.upstreams import UPSTREAMS, writing

REPLICAS = 5
OTHER_CLIENTS = {
    "grpc": ("grpcurl", "-plaintext", "-d", '{{"job_id": "KEY"}}', "{link}", "shop.Till/Charge"),
    "redis": ("redis-cli", "-p", "{port}", "rpush", "{name}", "KEY"),
    "amqp": ("amqp-publish", "--url=amqp://{link}", "-r", "{name}"),
    "kafka": ("kcat", "-P", "-b", "{link}", "-t", "{name}"),
}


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


async def measure(folder, servers, kills, only):
    bench, missed = Bench(Host(folder).start(), folder), False
    try:
        await eventually(bench.client.status)
        print(f"{'client':<14}{'after_write':>14}{'no trigger':>14}")
        for protocol, other in [(it, ()) for it in UPSTREAMS] + list(OTHER_CLIENTS.items()):
            if only and protocol not in only:
                continue
            async with UPSTREAMS[protocol](servers.get(protocol)) as upstream:
                upstream.client = other and (program(other[0]), *other[1:])
                aimed = await landed(bench, upstream, kills, {"at": {"link": "up", "moment": "after_write"}})
                blind = await landed(bench, upstream, kills // 5, {})
            name = other[0] if other else protocol
            print(f"{name:<14}{f'{aimed} of {kills}':>14}{f'{blind} of {kills // 5}':>14}", flush=True)
            missed |= aimed < kills
    finally:
        await bench.client.aclose()
        bench.host.close()
    return int(missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100, help="on each protocol")
    parser.add_argument("--only", choices=UPSTREAMS, action="append")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            "nats": stack.enter_context(running_nats(folder)),
            "postgres": stack.enter_context(running_postgres(folder)),
            "redis": stack.enter_context(running_redis(folder)),
            "amqp": stack.enter_context(running_rabbitmq(folder)),
            "kafka": stack.enter_context(running_kafka()),
        }
        return asyncio.run(measure(folder, servers, options.kills, options.only))


if __name__ == "__main__":
    sys.exit(main())
