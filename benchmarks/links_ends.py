"""The processes that links.py starts: a lean server, and a link on its own.

python benchmarks/links_ends.py serve echo|http|flood|model PORT
python benchmarks/links_ends.py link PROTOCOL PORT UPSTREAM [--delay SECONDS] [--watch]
"""

import argparse
import asyncio
import json
from pathlib import Path

import uvloop

from drillyard.spec import faults, target
from drillyard.spec.units import format_duration
from drillyard.targets.injector.link import Link, Surroundings
from drillyard.targets.injector.proxy.authority import Authority

REPLY = (
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nDate: Fri, 02 Jan 2026 10:00:00 GMT\r\n"
    b'Server: benchmark\r\nContent-Length: 31\r\n\r\n{"id": 1234, "status": "paid"}\n'
)
DONE = "data: [DONE]\n\n"


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


class Http(Echo):
    def data_received(self, data):
        self.transport.write(REPLY * data.count(b"\r\n\r\n"))


class Flood(Echo):
    """Once spoken to, writes as fast as it is read."""

    block = bytes(1 << 20)

    def data_received(self, data):
        self.resume_writing()

    def pause_writing(self):
        self.flowing = False

    def resume_writing(self):
        self.flowing = True
        asyncio.get_running_loop().call_soon(self.pour)

    def pour(self):
        while self.flowing and not self.transport.is_closing():
            self.transport.write(self.block)


class Model(Echo):
    """Answers each call at once with its first token, and then with 30 tokens a second for five seconds."""

    def data_received(self, data):
        if data.endswith(b"}"):
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            self.say(head, 150)

    def say(self, before, left):
        choice = {"index": 0, "delta": {"content": "word "}, "finish_reason": None if left else "stop"}
        usage = None if left else {"prompt_tokens": 1000, "completion_tokens": 151}
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "gpt-4o-mini", "choices": [choice]}
        event = f"data: {json.dumps(chunk | {'usage': usage})}\n\n{'' if left else DONE}".encode()
        if not self.transport.is_closing():
            self.transport.write(before + b"%x\r\n%b\r\n" % (len(event), event) + (b"" if left else b"0\r\n\r\n"))
            if left:
                asyncio.get_running_loop().call_later(1 / 30, self.say, b"", left - 1)


async def serve(options):
    protocol = {"echo": Echo, "http": Http, "flood": Flood, "model": Model}[options.kind]
    await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", options.port, backlog=4096)
    await asyncio.Future()


async def link(options):
    spec = target.Link(
        protocol=options.protocol,
        listen=f"127.0.0.1:{options.port}",
        upstream=options.upstream,
        tls=bool(options.ca_file),
        ca_file=options.ca_file,
    )
    link = Link(
        "bench", spec, Surroundings(Path(), Authority(Path(options.ca_file).parent) if options.ca_file else None)
    )
    if options.delay:
        fault = faults.Latency(kind="latency", link="bench", delay=format_duration(options.delay))
        link.add("latency", fault, seed=1, job_prefix="bench", on_hit=lambda hit: None)
    if options.watch:
        link.watch("bench", sightings=False, writes=None, calls_salt=b"salt", every_call=False)
    await link.start()
    while True:
        await asyncio.sleep(0.5)
        link.drain()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    roles = parser.add_subparsers(required=True)
    server = roles.add_parser("serve")
    server.add_argument("kind")
    server.add_argument("port", type=int)
    server.set_defaults(role=serve)
    proxy = roles.add_parser("link")
    proxy.add_argument("protocol")
    proxy.add_argument("port", type=int)
    proxy.add_argument("upstream")
    proxy.add_argument("--delay", type=float, default=0)
    proxy.add_argument("--watch", action="store_true")
    proxy.add_argument("--ca-file", help="of an upstream with TLS; the link then serves TLS too")
    proxy.set_defaults(role=link)
    options = parser.parse_args()
    uvloop.run(options.role(options))
