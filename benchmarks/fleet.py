"""Many drills at once on as many targets, across two workers, one of which is killed in mid-stage.

Every other drill is built to fail. Exits 0 if each ends with the verdict that it was built for, its cleanup confirmed.
Usage: python benchmarks/fleet.py [--drills 50] [--stage 10]
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drillyard.client.session import open_session
from drillyard.loading.files import load
from drillyard.records.requests import RunRequest
from drillyard.stack import ports
from drillyard.stack.cache import cache_folder

DRILLYARD = [sys.executable, "-m", "drillyard"]


async def answer(reader, writer):
    try:
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def drill_file(folder, number, upstream, seconds):
    """An even drill's delay is well inside its bound, and an odd one's is outside it."""
    listen = f"127.0.0.1:{ports.pick(cache_folder())}"
    fault = {"kind": "latency", "link": "front", "delay": "1500ms" if number % 2 else "20ms"}
    drill = {
        "name": f"fleet-{number}",
        "target": {
            "name": f"light-{number}",
            "links": {"front": {"protocol": "http", "listen": listen, "upstream": upstream}},
            "job": {"http": {"method": "GET", "url": f"http://{listen}/{{job_id}}"}},
        },
        "load": {"rate": "4/s", "deadline": "10s"},
        "baseline": "5s",
        "stages": [{"name": "slow", "duration": f"{seconds}s", "faults": [fault]}],
        "expect": ["p50 <= 1s"],
    }
    path = folder / f"{number}.json"
    path.write_text(json.dumps(drill))
    return path


async def until(condition, what):
    deadline = time.monotonic() + 600
    while not await condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        await asyncio.sleep(0.2)


async def fleet(folder, count, seconds):
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    upstream = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    drills = [load(drill_file(folder, number, upstream, seconds)) for number in range(count)]
    health = ports.pick(cache_folder())
    async with open_session() as stack:
        # The stack's own worker is the first. Nothing restarts this second one.
        second = subprocess.Popen([*DRILLYARD, "worker", "--health", f"127.0.0.1:{health}"], stderr=subprocess.DEVNULL)

        async def half_are_under_fault():
            return len((await stack.injector.status()).faults) >= count / 2

        async def all_have_ended():
            # One query for all: a wait for each would load the database more than the drills do.
            return not await stack.store.results(running=True)

        try:
            await until(lambda: asyncio.to_thread(ports.accepts, health), "the second worker")
            for drill in drills:
                await stack.register(drill)
            began = time.monotonic()
            requests = [RunRequest(drill=drill.by_reference(), seed=number) for number, drill in enumerate(drills)]
            run_ids = await asyncio.gather(*map(stack.runs.start, requests))
            await until(half_are_under_fault, "the faults")
        finally:
            second.kill()
            second.wait()
        await until(all_have_ended, "the verdicts")
        took = time.monotonic() - began
        results = [await stack.runs.result(run_id) for run_id in run_ids]
        left = (await stack.injector.status()).faults
    wrong = [
        result
        for number, result in enumerate(results)
        if (result.verdict, result.cleanup) != ("fail" if number % 2 else "pass", "confirmed")
    ]
    for result in wrong:
        print(f"{result.drill}: {result.verdict}, cleanup {result.cleanup}: {result.reason}")
    repeated = sum(any(stage.attempts > 1 for stage in result.stages) for result in results)
    print(f"{count - len(wrong)} of {count} drills ended with the right verdict, in {took:.0f} s")
    print(f"{repeated} repeated their stage after the kill; {len(left)} faults were left")
    return not wrong and not left


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drills", type=int, default=50)
    parser.add_argument("--stage", type=int, default=10, help="seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DRILLYARD_HOME"] = f"{folder}/home"
        try:
            return 0 if asyncio.run(fleet(Path(folder), options.drills, options.stage)) else 1
        finally:
            subprocess.run([*DRILLYARD, "down"], capture_output=True)


if __name__ == "__main__":
    sys.exit(main())
