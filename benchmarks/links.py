"""What a link costs, beside Toxiproxy, HAProxy and a direct connection, in one run.

python benchmarks/links.py [--toxiproxy PATH | --before CHECKOUT] [--mitmdump PATH] [--only PART]

Contenders take turns, and each figure is the median of the rounds. Protocol links are watched, as in a drill.
The goals are set against Toxiproxy. Exits 1 if one is missed. On one connection the figures depend on whether the
kernel wakes the proxy on the caller's core or another; run under `taskset -c 0` to take that out.
"""

import argparse
import asyncio
import contextlib
import json
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import links_clients

from support.bank import plain_authority
from support.brokers import running_kafka, running_rabbitmq, running_redis
from support.programs import program
from support.servers import free_port, running_nats, running_postgres
from support.waiting import until

ENDS = [sys.executable, Path(__file__).with_name("links_ends.py")]
HTTP_REQUEST = (
    b"POST /orders HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: */*\r\nAccept-Encoding: gzip, deflate\r\n"
    b"User-Agent: benchmark/1.0\r\nContent-Type: application/json\r\nContent-Length: 23\r\n\r\n"
    b'{"order": "bench-0-17"}'
)


@dataclass
class Route:
    name: str
    port: int
    process: psutil.Process | None = None

    def cpu(self):
        # Linux's clock of another process's CPU time. /proc counts in steps of 10 ms, too coarse for a short turn.
        return time.clock_gettime((~self.process.pid << 3) | 2) if self.process else 0.0

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, port):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    try:
        until(lambda: accepts(port), f"{command[0]} to listen", within=30)
        yield psutil.Process(process.pid)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def server(kind):
    with running([*ENDS, "serve", kind, port := free_port()], port):
        yield port


@contextlib.contextmanager
def link(protocol, upstream, delay=0.0, before=None):
    port = free_port()
    options = ["--delay", delay, *([] if protocol == "tcp" else ["--watch"])]
    ends = [before / ".venv/bin/python", before / "benchmarks/links_ends.py"] if before else ENDS
    with running([*ends, "link", protocol, port, f"127.0.0.1:{upstream}", *options], port) as process:
        yield Route("before" if before else "drillyard", port, process)


@contextlib.contextmanager
def peer(options, upstream, delay=0.0, protocol="tcp", *, haproxy=False):
    if options.before and not haproxy:
        with link(protocol, upstream, delay, options.before) as route:
            yield route
        return
    port, api = free_port(), free_port()
    listen, to = f"127.0.0.1:{port}", f"127.0.0.1:{upstream}"
    with tempfile.NamedTemporaryFile("w", buffering=1) as config:
        if options.toxiproxy and not haproxy:
            print(json.dumps([{"name": "bench", "listen": listen, "upstream": to}]), file=config)
            flags = ["-host", "127.0.0.1", "-port", api, "-config", config.name]
            name, command = "toxiproxy", ["env", "LOG_LEVEL=fatal", options.toxiproxy, *flags]
        else:
            print("defaults\n timeout connect 9s\n timeout client 9m\n timeout server 9m", file=config)
            print(f"listen bench\n mode tcp\n bind {listen}\n server upstream {to}", file=config)
            name, command = "haproxy", [program("haproxy"), "-f", config.name]
        with running(command, port) as process:
            if delay:
                until(lambda: accepts(api), "Toxiproxy's API", within=30)
                toxic = {"type": "latency", "attributes": {"latency": round(delay * 1000)}}
                url = f"http://127.0.0.1:{api}/proxies/bench/toxics"
                httpx.post(url, json=toxic, trust_env=False).raise_for_status()
            yield Route(name, port, process)


@contextlib.contextmanager
def contenders(options, protocol, port):
    """HAProxy is the limit to aim at."""
    with (
        link(protocol, port) as ours,
        peer(options, port, protocol=protocol) as theirs,
        peer(options, port, haproxy=True) as best,
    ):
        yield [ours, theirs, best]


class Caller(asyncio.Protocol):
    """Sends its request again as soon as the whole answer has come, and notes how long that took."""

    def __init__(self, request, ending, trips):
        self.request, self.ending, self.trips = request, ending, trips

    def connection_made(self, transport):
        self.transport, self.sent = transport, None

    def ask(self):
        self.sent = time.perf_counter()
        self.transport.write(self.request)

    def data_received(self, data):
        if self.sent and data.endswith(self.ending):
            self.trips.append(time.perf_counter() - self.sent)
            self.ask()


async def call(protocol, port, connections, seconds, spread=0.0):
    loop, trips, callers = asyncio.get_running_loop(), [], []
    for index in range(connections):
        request, ending = {
            "tcp": (b"x" * 63 + b"\n", b"\n"),
            "http": (HTTP_REQUEST, b"}\n"),
            "redis": (b'*3\r\n$3\r\nSET\r\n$5\r\norder\r\n$23\r\n{"order": "bench-0-17"}\r\n', b"OK\r\n"),
            "nats": (b'PUB orders.%d 23\r\n{"order": "bench-0-17"}\r\n' % index, b'17"}\r\n'),
        }[protocol]
        caller = Caller(request, ending, trips)
        transport, _ = await loop.create_connection(lambda caller=caller: caller, "127.0.0.1", port)
        if protocol == "nats":
            transport.write(b'CONNECT {"verbose":false}\r\nSUB orders.%d 1\r\n' % index)
        callers.append(caller)
    await asyncio.sleep(0.05 + spread)
    for index, caller in enumerate(callers):
        loop.call_later(spread * index / connections, caller.ask)
    await asyncio.sleep(seconds)
    for caller in callers:
        caller.transport.abort()
    return trips


def pgbench(postgres, port, connections, seconds):
    dsn = postgres.dsn.replace(postgres.address, f"127.0.0.1:{port}")
    # A count, because pgbench's own clock takes whole seconds and includes logging in.
    each = max(1, round(12_000 * seconds / connections))
    options = ["-n", "-M", "prepared", "-c", str(connections), "-t", str(each), "-f", "-"]
    done = subprocess.run([program("pgbench"), *options, dsn], input=b"select 1;", capture_output=True, check=True)
    return int(re.search(rb"actually processed: (\d+)", done.stdout)[1])


def bulk(port, seconds):
    buffer, total = bytearray(1 << 20), 0
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"go")
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            total += connection.recv_into(buffer)
    return total / elapsed / 1e6


def in_turns(options, routes, measure):
    """`measure(route)` gives some figures. Returns their medians: for each figure, one a route."""
    rounds = [[measure(route) for route in routes] for _ in range(options.rounds)]
    by_route = [[statistics.median(each) for each in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    return list(zip(*by_route, strict=True))


class Table:
    def __init__(self, options):
        self.against_toxiproxy = bool(options.toxiproxy)
        self.missed = False

    def ratio(self, what, routes, figures, *, at_most=None, at_least=None):
        ratio = figures[0] / figures[1]
        shown = ", ".join(f"{route.name} {figure:,.1f}" for route, figure in zip(routes, figures, strict=False))
        line = f"{what}: {shown}; ratio {ratio:.2f}"
        if not self.against_toxiproxy or not (at_most or at_least):
            print(line, flush=True)
        elif at_most:
            self.goal(line, f"at most {at_most}", ratio <= at_most)
        else:
            self.goal(line, f"at least {at_least}", ratio >= at_least)

    def goal(self, line, goal, met):
        self.missed |= not met
        print(f"{line} ({goal}: {'met' if met else 'MISSED'})", flush=True)


def tcp(options, table):
    def measure(route, connections):
        before = route.cpu()
        trips = uvloop.run(call("tcp", route.port, connections, options.seconds))
        return statistics.median(trips) * 1e6, (route.cpu() - before) / len(trips) * 1e6, len(trips) / options.seconds

    with server("echo") as port, contenders(options, "tcp", port) as proxies:
        routes = [*proxies, Route("direct", port)]
        latency, cpu, _ = in_turns(options, routes, lambda route: measure(route, 1))
        table.ratio("tcp, added latency, µs", routes, [each - latency[3] for each in latency[:3]], at_most=0.6)
        table.ratio("tcp, CPU a request on 1 connection, µs", routes, cpu[:3], at_most=0.6)
        _, cpu, rate = in_turns(options, routes, lambda route: measure(route, 64))
        table.ratio("tcp, CPU a request on 64 connections, µs", routes, cpu[:3], at_most=0.6)
        table.ratio("tcp, requests/s on 64 connections", routes, rate, at_least=1.0)
    with server("flood") as port, link("tcp", port) as ours, peer(options, port) as theirs:
        routes = [ours, theirs, Route("direct", port)]
        [rate] = in_turns(options, routes, lambda route: [bulk(route.port, options.seconds)])
        table.ratio("tcp, bulk, MB/s", routes, rate, at_least=2.0)


def protocols(options, table):
    def compare(protocol, port, requests):
        def measure(route, connections):
            before = route.cpu()
            count = requests(route.port, connections)
            return [(route.cpu() - before) / count * 1e6]

        with contenders(options, protocol, port) as routes:
            for connections in 1, 16:
                [cpu] = in_turns(options, routes, lambda route, count=connections: measure(route, count))
                goal = 1.0 if protocol == "http" else 1.5
                table.ratio(f"{protocol}, CPU a request, {connections} at once, µs", routes, cpu, at_most=goal)

    def calls(protocol):
        return lambda port, connections: len(uvloop.run(call(protocol, port, connections, options.seconds)))

    with server("http") as port:
        compare("http", port, calls("http"))
    with tempfile.TemporaryDirectory() as folder, running_nats(Path(folder)) as nats:
        compare("nats", nats.port, calls("nats"))
    with tempfile.TemporaryDirectory() as folder, running_postgres(Path(folder)) as postgres:
        compare("postgres", postgres.port, lambda port, count: pgbench(postgres, port, count, options.seconds))
    if options.before:
        return
    with tempfile.TemporaryDirectory() as folder, running_redis(Path(folder)) as redis:
        compare("redis", redis.port, calls("redis"))
    with tempfile.TemporaryDirectory() as folder, running_rabbitmq(Path(folder)) as rabbitmq:
        compare("amqp", rabbitmq.port, partial(links_clients.publish_and_confirm, seconds=options.seconds))
    with running_kafka(brokers=1) as kafka:
        compare("kafka", kafka.port, partial(links_clients.produce, seconds=options.seconds))


def http2(options, table):
    """mitmproxy speaks HTTP/2 only inside TLS, so every contender has TLS on both sides."""
    if not options.mitmdump:
        return
    port, ours, theirs = free_port(), free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        authority, certificate, key = plain_authority(Path(folder))
        Path(folder, "order").write_text('{"id": 1234, "status": "paid"}')
        upstream = f"https://127.0.0.1:{port}"
        mitmdump = [options.mitmdump, "-q", "--mode", f"reverse:{upstream}@127.0.0.1:{theirs}"]
        commands = {
            port: [program("nghttpd"), "-a", "127.0.0.1", "-d", folder, port, key, certificate],
            ours: [*ENDS, "link", "grpc", ours, upstream, "--watch", "--ca-file", authority],
            theirs: [*mitmdump, "--set", f"confdir={folder}", "--set", f"ssl_verify_upstream_trusted_ca={authority}"],
        }
        for at, command in commands.items():
            stack.enter_context(running(command, at))
        routes = [Route("drillyard", ours), Route("mitmproxy", theirs), Route("direct", port)]
        [rate] = in_turns(options, routes, lambda route: [links_clients.h2load(route.port)])
    table.ratio("HTTP/2 over TLS, requests/s on 4 connections of 8 streams", routes, rate, at_least=3.0)


def delay(options, table):
    def measure(route):
        trips = uvloop.run(call("tcp", route.port, 500, 3 * options.seconds, spread=0.2))
        return [statistics.quantiles([abs(trip - 0.2) * 1000 for trip in trips], n=100)[98]]

    with server("echo") as port, contextlib.ExitStack() as stack:
        routes = [stack.enter_context(link("tcp", port, 0.2))]
        routes += [stack.enter_context(peer(options, port, 0.2))] if options.toxiproxy else []
        [errors] = in_turns(options, routes, measure)
    shown = ", ".join(f"{route.name} {error:.2f}" for route, error in zip(routes, errors, strict=True))
    table.goal(f"200 ms on 500 connections, p99 error, ms: {shown}", "under 5", errors[0] < 5)


def memory(options, table):
    def peak(route, connections):
        with contextlib.ExitStack() as stack:
            for _ in range(connections):
                stack.enter_context(socket.create_connection(("127.0.0.1", route.port))).sendall(b"go")
            return max(time.sleep(0.05) or route.megabytes() for _ in range(30))

    with server("flood") as port:
        for connections in 1, 32:
            with link("tcp", port, 0.2) as ours:
                size = peak(ours, connections)
            line = f"200 ms and {connections} stalled receivers, peak MB: drillyard {size:.0f}"
            if options.toxiproxy:
                with peer(options, port, 0.2) as theirs:
                    line += f", toxiproxy {peak(theirs, connections):.0f}"
            table.goal(line, "under 100", size < 100)


def leak(options, table):
    async def visit(port, count):
        for _ in range(count):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(HTTP_REQUEST)
            await reader.readuntil(b"}\n")
            writer.close()

    async def crowd(port, count):
        await asyncio.gather(*(visit(port, count // 20) for _ in range(20)))
        await asyncio.sleep(0.5)

    with server("http") as port, link("http", port) as ours:
        readings = []
        for count in 2000, options.connections:
            uvloop.run(crowd(ours.port, count))
            readings.append((ours.megabytes(), ours.process.num_fds()))
    (size, files), (later_size, later_files) = readings
    line = f"{options.connections:,} connections: {size:.1f} to {later_size:.1f} MB, {files} to {later_files} files"
    table.goal(line, "no more files, under 5 MB more", later_files <= files and later_size - size < 5)


def main():
    parts = {part.__name__: part for part in (tcp, protocols, http2, delay, memory, leak)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--toxiproxy", type=Path, help="the toxiproxy-server program")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier release, with its .venv, as the peer")
    parser.add_argument("--mitmdump", type=Path, help="mitmproxy's program, the peer for HTTP/2")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--connections", type=int, default=100_000, help="for the leak")
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    table = Table(options)
    for name in options.only or parts:
        parts[name](options, table)
    return int(table.missed)


if __name__ == "__main__":
    sys.exit(main())
