"""A pytest plugin: `model`, the examples' scripted model, and a way to talk to a client in another Python."""

import asyncio
import contextlib
import json
import runpy
import threading
import types
from pathlib import Path

import pytest

from support.environments import EXAMPLES, python_with

CLIENTS = Path(__file__).with_name("clients")


@pytest.fixture
def model():
    script = runpy.run_path(str(EXAMPLES / "model.py"))
    with script["Server"](("127.0.0.1", 0), script["Model"]) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        yield types.SimpleNamespace(address=address, url=f"http://{address}", usage=script["usage"])
        server.shutdown()


@contextlib.asynccontextmanager
async def client(environment, script, *arguments):
    """Gives a function that sends the script one line of JSON, and returns its line."""
    python, pipe = await asyncio.to_thread(python_with, environment), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(python, CLIENTS / script, *arguments, stdin=pipe, stdout=pipe)

    async def ask(**request):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    try:
        yield ask
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), 20)
        except TimeoutError:
            process.kill()
            raise
