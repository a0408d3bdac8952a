"""Records the Temporal histories that test_replay.py replays: `python tests/upgrades/record.py`.

A history that a release shipped stays as it is, so this adds only those that the current version lacks.
"""

import asyncio
import json
import os
import signal
import sys
import tempfile
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import drillyard
from drillyard.records.requests import RunRequest
from support.shop import FREEZE, SLOW, Shop, stage
from support.waiting import until
from support.watching import connected
from support.yard import Yard

FOLDER = Path(__file__).with_name("histories")
OF_THE_HOST = ("identity", "stackTrace", "workerVersion", "binaryChecksum")


async def record(yard, shop):
    async with connected(yard) as session:

        async def run(name, *stages, meanwhile=None, repeat=1):
            drill = drillyard.load(shop.drill(*stages))
            await session.register(drill)
            await session.runs.start(RunRequest(drill=drill, repeat=repeat), name)
            if meanwhile:
                await asyncio.to_thread(until, shop.frozen)
                await meanwhile(session.client.get_workflow_handle(name))
            await session.runs.wait(name)

        async def kill_worker(_):
            os.kill(worker, signal.SIGKILL)

        worker = yard.pid("worker")
        await run("two-stages", stage(SLOW, name="slow"), stage(FREEZE))
        await run("interrupted", stage(FREEZE, duration="3s"), meanwhile=kill_worker)
        await run("cancelled", stage(FREEZE, duration="1h"), meanwhile=lambda handle: handle.cancel())
        await run("terminated", stage(FREEZE, duration="1h"), meanwhile=lambda handle: handle.terminate())
        await run("repeated", stage(SLOW), repeat=2)
        await run("repeat-cancelled", stage(FREEZE, duration="1h"), repeat=2, meanwhile=lambda handle: handle.cancel())
        names = ["two-stages", "interrupted", "cancelled", "terminated/undertaker", "repeated", "repeat-cancelled"]
        for name in names:
            handle = session.client.get_workflow_handle(name)
            await handle.result()
            path = FOLDER / f"{metadata.version('drillyard')}-{name.replace('/', '-')}.json"
            if not path.exists():
                history = json.loads((await handle.fetch_history()).to_json(), object_hook=without_host)
                path.write_text(json.dumps({"id": name, **history}, separators=(",", ":")) + "\n")


def without_host(fields):
    if fields.get("kind") == "TASK_QUEUE_KIND_STICKY":
        fields["name"] = "sticky"
    return {name: value for name, value in fields.items() if name not in OF_THE_HOST}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        own = Yard(Path(folder, "home"))
        try:
            own.run("up")
            asyncio.run(record(own, Shop(Path(folder, "shop"))))
        finally:
            own.close()
