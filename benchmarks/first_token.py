"""What a link adds to the time until a model's first token, while it measures 200 open streams.

python benchmarks/first_token.py [--streams 200] [--seconds 12] [--rounds 3]

A direct connection and the link take turns. Each stream sends a prompt of 4 kB, gets 30 tokens a second for five
seconds, and asks again. Exits 1 if the link adds 2 ms or more to the median.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time

import uvloop
from links import link, server

BODY = json.dumps(
    {"model": "gpt-4o-mini", "stream": True, "messages": [{"role": "user", "content": "bench-1-1 " + "word " * 800}]}
)
REQUEST = f"POST /v1/chat/completions HTTP/1.1\r\nHost: llm\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()
STREAM_SECONDS = 5


class Caller(asyncio.Protocol):
    def __init__(self, waits):
        self.waits, self.asked = waits, None

    def connection_made(self, transport):
        self.transport = transport
        self.ask()

    def ask(self):
        self.asked = time.perf_counter()
        self.transport.write(REQUEST)

    def data_received(self, data):
        if self.asked and b"data:" in data:
            self.waits.append(time.perf_counter() - self.asked)
            self.asked = None
        if data.endswith(b"\r\n0\r\n\r\n"):
            self.ask()


async def first_tokens(port, options):
    loop, waits, transports = asyncio.get_running_loop(), [], []
    for _ in range(options.streams):
        transports.append((await loop.create_connection(lambda: Caller(waits), "127.0.0.1", port))[0])
        await asyncio.sleep(STREAM_SECONDS / options.streams)
    waits.clear()  # Only now are all the streams open.
    await asyncio.sleep(options.seconds)
    for transport in transports:
        transport.abort()
    return waits


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    options, waits = parser.parse_args(), {"direct": [], "link": []}
    with server("model") as port, link("http", port) as route:
        for _ in range(options.rounds):
            for name, through in ("direct", port), ("link", route.port):
                waits[name] += uvloop.run(first_tokens(through, options))
    figures = {name: [statistics.quantiles(it, n=100)[at] * 1000 for at in (49, 94, 98)] for name, it in waits.items()}
    for name, (median, p95, p99) in figures.items():
        print(f"{name}: median {median:.2f} ms, p95 {p95:.2f} ms, p99 {p99:.2f} ms, of {len(waits[name])} calls")
    added = figures["link"][0] - figures["direct"][0]
    print(f"the link adds {added:.2f} ms; ratio {figures['link'][0] / figures['direct'][0]:.1f}")
    sys.exit(added >= 2)


if __name__ == "__main__":
    main()
