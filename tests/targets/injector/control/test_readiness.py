import asyncio
import sys

import pytest

from drillyard.errors import Refused
from support.injector import eventually
from support.servers import free_port

# Its port is open from the start. It is ready only once the file `warm` exists.
SERVER = """
import http.server, os, sys, threading, time
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever).start()
open("listening", "w").close()
while not os.path.exists("warm"):
    time.sleep(0.02)
print("worker 0 is warm", flush=True)
"""
FORMS = {
    "http": lambda port: f"http://127.0.0.1:{port}/warm",
    "command": lambda _: ["test", "-e", "warm"],
    "log": lambda _: r"^worker {replica} is \w+$",
}


def run_of(bench, form, **more):
    port = free_port()
    process = {"command": [sys.executable, "-c", SERVER, str(port)], "ready": {form: FORMS[form](port)}, **more}
    return bench.run(bench.target(processes={"worker": process}), {"kind": "pause", "process": "worker"})


@pytest.mark.parametrize("form", FORMS)
async def test_a_run_waits_until_the_process_is_ready(bench, form):
    run = run_of(bench, form)
    holding = asyncio.create_task(run.hold())
    await eventually((bench.folder / "listening").exists)
    assert (await run.claim()).state == "opening"

    (bench.folder / "warm").touch()

    await holding


async def test_a_process_that_never_gets_ready_is_named_with_what_it_failed_to_do(bench):
    with pytest.raises(Refused, match=r"worker\[0\] did not pass its `ready` command within 1s"):
        await run_of(bench, "command", ready_within="1s").hold()
