"""One conversation with a real injector, which a recorder stores and a test holds again."""

import asyncio
import contextlib
import json
import re
import subprocess

import aiohttp
from aiohttp import web

from drillyard.errors import Refused
from drillyard.records.wire import Fence, MissingFile, Ticket
from drillyard.spec.drill import Drill
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target
from drillyard.targets.injector.control.client import InjectorClient
from support.injector import SLEEPER, TOKEN, Host, eventually
from support.servers import free_port

FENCE = Fence(run_id="run", stage=0, attempt=1)
FAULTS = [
    {"kind": "pause", "process": "paused"},
    {"kind": "kill", "process": "killed"},
    {"kind": "pause", "process": "paused-outsider"},
    {"kind": "kill", "process": "killed-outsider"},
    {"kind": "command", "name": "mark"},
    {"kind": "latency", "link": "web", "times_jitter": 2},
]
# Its folder is `/` and its paths are variables, so that no digest depends on where it runs.
TARGET = {
    "name": "shop",
    "folder": "/",
    "links": {"web": {"protocol": "http", "listen": "${DRILLYARD_STACK_LINK}", "upstream": "${DRILLYARD_STACK_WEB}"}},
    "processes": {
        "paused": {"command": SLEEPER},
        "killed": {"command": SLEEPER},
        "paused-outsider": {"pidfile": "${DRILLYARD_STACK_FOLDER}/paused.pid"},
        "killed-outsider": {
            "pidfile": "${DRILLYARD_STACK_FOLDER}/killed.pid",
            "restart": ["sh", "-c", "echo $$ > ${DRILLYARD_STACK_FOLDER}/killed.pid; exec sleep 600"],
        },
    },
    "commands": {
        "mark": {
            "inject": ["touch", "${DRILLYARD_STACK_FOLDER}/marked"],
            "undo": ["sh", "-c", 'test "$DRILLYARD_RUN_ID" = run && rm -f ${DRILLYARD_STACK_FOLDER}/marked'],
            "verify": ["test", "-e", "${DRILLYARD_STACK_FOLDER}/marked"],
        }
    },
    "job": {"python": {"call": "builtins:len"}},
    "probes": {"one": {"command": ["echo", "1"]}},
    "invariants": {"absent": {"file": "${DRILLYARD_STACK_FOLDER}/absent.csv"}},
}


def host_in(home):
    """Where `drillyard injector` keeps its state, and so where `drillyard sweep` looks."""
    host = Host(home)
    host.state, host.registry = home / "injector", home / "injector" / "registry"
    return host


@contextlib.contextmanager
def sleepers(folder):
    """Gives a function that starts a process. At the end those are killed, and the one that `restart` started."""
    started = []

    def start(**options):
        started.append(subprocess.Popen(SLEEPER, start_new_session=True, **options))
        return started[-1]

    try:
        yield start
    finally:
        pidfile = folder / "killed.pid"
        restarted = pidfile.read_text().strip() if pidfile.exists() else ""
        if restarted and int(restarted) not in [each.pid for each in started]:
            subprocess.run(["sh", "-c", f"kill -KILL {int(restarted)}"])
        for each in started:
            each.kill()
            each.wait()


@contextlib.asynccontextmanager
async def recording_proxy(host, exchanges):
    """It is also the upstream of the target's link."""

    async def forward(request):
        if not request.path.startswith("/v1/"):
            return web.Response()
        body, headers = await request.read(), {"Authorization": request.headers["Authorization"]}
        async with session.request(
            request.method, f"http://{host.address}{request.path}", data=body, headers=headers
        ) as reply:
            text = await reply.text()
        own = {name: value for name, value in reply.headers.items() if name.lower().startswith("drillyard")}
        if reply.status != 202:
            exchanges[f"{request.method} {request.path} {reply.status}"] = {
                "request": json.loads(body),
                "authorization": headers["Authorization"].replace(TOKEN, "TOKEN"),
                "headers": own,
                "reply": json.loads(text) if reply.content_type == "application/json" else "text",
            }
        return web.Response(status=reply.status, text=text, headers=own)

    runner, port = web.ServerRunner(web.Server(forward)), free_port()
    await runner.setup()
    try:
        async with aiohttp.ClientSession() as session:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield f"127.0.0.1:{port}"
    finally:
        await runner.cleanup()


def state_files(host):
    """By path in the state folder. Journal entries are named after their fault, as their own names are random."""
    files = {}
    for path in sorted(host.state.rglob("*.json")):
        name, content = path.relative_to(host.state).as_posix(), read_json(path)
        if name.startswith("journal/"):
            undo = content["undo"]
            name = f"journal/{path.name.partition('.')[0]}.{undo['kind']}-{journal_subject(host, undo)}.json"
        files[name] = content
    return files | {"injector.door": read_json(host.state / "injector.door") | {"token": "-"}}


def journal_subject(host, undo):
    own = [read_json(path)["identity"] for path in (host.state / "processes").glob("*.json")]
    return "own" if "members" not in undo or undo["members"][0] in own else "outsider"


def read_json(path):
    # The boot id names this machine.
    return json.loads(re.sub(r'"boot": ?"[^"]*"', '"boot":"BOOT"', path.read_text()))


async def converse(home):
    """Uses every route. Gives the last exchange on each, and the state files while every kind of fault was on."""
    host, exchanges, link = host_in(home), {}, f"127.0.0.1:{free_port()}"
    target = Target.model_validate(TARGET)
    stages = [{"name": "all", "duration": "10m", "faults": FAULTS}]
    drill = Drill.model_validate({"name": "all", "target": target, "stages": stages}).by_reference()
    ticket = Ticket(run_id="run", drill=drill, seed=1, job_prefix="dy0123456789", learn_writes=True)

    async def held():
        return (await client.claim(ticket)).state == "held"

    async def all_hit():
        return all(fault.count for fault in (await client.renew(FENCE, [])).faults)

    async with contextlib.AsyncExitStack() as stack:
        start = stack.enter_context(sleepers(home))
        for name in ("paused", "killed"):
            (home / f"{name}.pid").write_text(str(start().pid))
        proxy = await stack.enter_async_context(recording_proxy(host, exchanges))
        values = {"FOLDER": str(home), "LINK": link, "WEB": proxy}
        Registry(host.registry).put(target, {f"DRILLYARD_STACK_{name}": value for name, value in values.items()})
        stack.push_async_callback(asyncio.to_thread, host.start().close)
        async with InjectorClient(host.address, TOKEN) as direct:
            await eventually(direct.status)
        client = await stack.enter_async_context(InjectorClient(proxy, TOKEN))
        await client.open(drill.target_reference)
        await eventually(held)
        await client.call("run", {"job_id": "dy0123456789-1-0"}, 60)
        await client.read(drill.target_reference, "probes", "one")
        with contextlib.suppress(MissingFile):
            await client.read(drill.target_reference, "invariants", "absent")
        with contextlib.suppress(Refused):
            await client.open("unknown")
        await client.inject(ticket, FENCE, {5: 0.001})
        order = {"json": {"order": "dy0123456789-1-0"}, "headers": {"x-deadline-ms": "900"}}
        async with aiohttp.request("POST", f"http://{link}/orders", **order):
            pass
        await eventually(all_hit)
        files = state_files(host)
        await client.observe("run")
        await client.status()
        await client.lift(FENCE, [0])
        await client.revert(FENCE, [0])
        await client.release("run")
        await client.halt(True)
        files["halted"] = (host.state / "halted").read_text()
        await client.sweep()
    return exchanges, files
