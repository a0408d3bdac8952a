"""The load generator in a real drill, beside k6 on the same server. The server dates each job's arrival."""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import uvloop
from rig import MARK, rig

from support.shop import stage
from support.watching import ask

K6 = """
import http from 'k6/http';
import execution from 'k6/execution';
export const options = {discardResponseBodies: true, scenarios: {even: {
  executor: 'constant-arrival-rate', rate: %d, timeUnit: '1s', duration: '%ds', preAllocatedVUs: 200}}};
export default () => http.post('%s/orders', JSON.stringify({order: `k6-1-${execution.scenario.iterationInTest}`}));
"""


async def serve(port):
    """Answers every order. A GET hands over the arrivals so far."""
    numbers, times = [], []

    class Orders(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            if found := re.search(rb'-1-(\d+)"', data):
                numbers.append(int(found[1]))
                times.append(time.time())
                self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
            elif data.startswith(b"GET"):
                self.transport.write(json.dumps([numbers, times]).encode())
                self.transport.close()
                numbers.clear()
                times.clear()

    server = await asyncio.get_running_loop().create_server(Orders, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


def arrivals(port, rate):
    """The rate, and p99 lateness against an even schedule that starts as early as the earliest arrivals allow."""

    async def fetch():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET")
        return json.loads(await reader.read())

    numbers, times = map(np.array, asyncio.run(fetch()))
    behind = times - numbers / rate
    return len(times) / np.ptp(times), np.percentile(behind - np.percentile(behind, 1), 99) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--k6", type=Path)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        return uvloop.run(serve(given.serve))
    with rig() as place:
        shop, port = place.shop, place.shop.api_port
        server = {"command": [sys.executable, __file__, "--serve", str(port)], "ready": f"127.0.0.1:{port}"}
        shop.target |= {"processes": {"api": server}, "links": {}, "effects": {}}
        place.up()
        half = f"{given.seconds / 2}s"
        drill = shop.drill(stage(MARK, duration=half), baseline=half, load={"rate": f"{given.rate}/s"})
        run_id = place.yard.json("run", drill, "--detach")["run_id"]
        time.sleep(given.seconds + 5)
        place.yard.run("watch", run_id)
        jobs = ask(place.yard, lambda opened: opened.store.history(run_id)).jobs.counted()
        rate, late = arrivals(port, given.rate)
        own = np.percentile(jobs.sent - jobs.due, 99) * 1000
        print(
            f"drillyard: {rate:.0f} jobs/s, {len(jobs)} recorded; p99 lateness {own:.1f} ms, {late:.1f} at the server"
        )
        if given.k6:
            script = shop.folder / "k6.js"
            script.write_text(K6 % (given.rate, given.seconds, shop.url))
            subprocess.run([given.k6, "run", "--quiet", "--no-usage-report", script], capture_output=True, check=True)
            peer_rate, peer_late = arrivals(port, given.rate)
            print(f"k6: {peer_rate:.0f} jobs/s; p99 lateness {peer_late:.1f} ms at the server")
            print(f"ratio: {rate / peer_rate:.2f}x the rate, {late / peer_late:.2f}x the lateness")
    return None


if __name__ == "__main__":
    main()
