"""What interception costs: HTTPS requests a second beside mitmproxy, and the time added to a connection, in one run.

python benchmarks/interception.py --mitmdump PATH [--seconds S] [--rounds N]

The client is a command job. It runs alone, under interception with every call recorded, and through mitmproxy.
"""

import argparse
import asyncio
import json
import os
import socket
import ssl
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from links import HTTP_REQUEST, Caller, running
from links_ends import Http

from drillyard.records.wire import Ticket
from drillyard.spec.drill import Drill
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target
from drillyard.targets.injector.backends.process.command_jobs import CommandJobs
from drillyard.targets.injector.control.target_links import TargetLinks
from drillyard.targets.injector.state import State
from support.bank import plain_authority
from support.servers import free_port

CONNECTIONS = 16


async def serve(port, certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    await asyncio.get_running_loop().create_server(Http, "127.0.0.1", int(port), ssl=context, backlog=4096)
    await asyncio.Future()


async def client(port, seconds):
    """Prints its requests a second, and the median microseconds of a `connect`."""
    loop, trips, connects = asyncio.get_running_loop(), [], []
    for _ in range(200):
        with socket.socket() as one:
            began = time.perf_counter()
            one.connect(("127.0.0.1", int(port)))
            connects.append(time.perf_counter() - began)
        time.sleep(0.002)
    callers, tls = [Caller(HTTP_REQUEST, b"}\n", trips) for _ in range(CONNECTIONS)], ssl.create_default_context()
    for caller in callers:
        await loop.create_connection(lambda caller=caller: caller, "127.0.0.1", int(port), ssl=tls)
    for caller in callers:
        caller.ask()
    await asyncio.sleep(float(seconds))
    print(json.dumps([len(trips) / float(seconds), statistics.median(connects) * 1e6]))


async def measure(folder, port, seconds, *, trusted, intercept=False):
    command = [sys.executable, __file__, "client", str(port), str(seconds)]
    content = {"name": "b", "intercept": intercept, "job": {"command": command}, "env": {"SSL_CERT_FILE": str(trusted)}}
    target, state = resolve(Target.model_validate(content), os.environ), State(folder / "state")
    state.prepare()
    links = TargetLinks(target, state, lambda _: None, None)
    await links.start()
    drill = Drill(name="b", target="b", load={"jobs": 1}, stages=[], exploring={"role": "watch"})
    links.watch(Ticket(run_id="b", drill=drill, seed=0, job_prefix="bench"))
    job = asyncio.create_task(CommandJobs(target, target.live.job.command, state).call({"job_id": "bench-1-1"}, 120))
    while not (await asyncio.wait([job], timeout=0.5))[0]:
        links.drain()
    await links.close()
    assert job.result().exit_codes == [0], job.result().output
    return json.loads(job.result().value)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mitmdump", required=True)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options, port, theirs = parser.parse_args(), free_port(), free_port()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        authority, *chain = plain_authority(folder)
        mitmdump = [options.mitmdump, "-q", "--mode", f"reverse:https://127.0.0.1:{port}@127.0.0.1:{theirs}"]
        mitmdump += ["--set", f"confdir={folder}", "--set", f"ssl_verify_upstream_trusted_ca={authority}"]
        routes = {
            "direct": (port, {"trusted": authority}),
            "drillyard": (port, {"trusted": authority, "intercept": True}),
            "mitmproxy": (theirs, {"trusted": folder / "mitmproxy-ca-cert.pem"}),
        }
        with running([sys.executable, __file__, "serve", port, *chain], port), running(mitmdump, theirs):
            rounds = [
                {name: uvloop.run(measure(folder, at, options.seconds, **how)) for name, (at, how) in routes.items()}
                for _ in range(options.rounds)
            ]
    rate, connect = ({name: statistics.median(it[name][part] for it in rounds) for name in routes} for part in (0, 1))
    ratio, added = rate["drillyard"] / rate["mitmproxy"], connect["drillyard"] - connect["direct"]
    print(
        f"HTTPS requests/s: {', '.join(f'{name} {it:,.0f}' for name, it in rate.items())}; ratio {ratio:.1f} (goal 5)"
    )
    print(f"connect: direct {connect['direct']:.0f} µs, and {added:.0f} µs more when intercepted (goal: under 200)")
    return int(ratio < 5 or added >= 200)


if __name__ == "__main__":
    role = {"serve": serve, "client": client}.get(sys.argv[1] if sys.argv[1:] else "")
    sys.exit(uvloop.run(role(*sys.argv[2:])) if role else main())
