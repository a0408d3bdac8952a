import asyncio
import gzip
import json
import types

import pytest
import uvloop
from aiohttp import web

from support.links import Rig, eventually


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture
async def open_link():
    """Also fails the test if the link raised into the loop, or still holds anything once closed."""
    rigs, errors = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))

    async def start(protocol, upstream, **spec):
        rig = Rig(protocol, upstream, **spec)
        await rig.link.start()
        rigs.append(rig)
        return rig

    yield start
    for rig in rigs:
        await rig.link.close()
        await eventually(lambda link=rig.link: link.held == 0 and link.connections == 0)
    assert not [error for error in errors if "transport" in error or "handle" in error]


@pytest.fixture
async def bank():
    """An HTTP service that keeps a ledger of what it was sent."""
    state = types.SimpleNamespace(ledger=[], hosts=[], more=asyncio.Queue())

    async def charge(request):
        state.ledger.append(body := await request.read())
        state.hosts.append(request.host)
        return web.json_response({"size": len(body)}, status=int(request.query.get("status", 200)))

    async def quote(request):
        body = b'{"price": 10.10, "lines": [{"sku": "a", "n": 1}, {"sku": "b"}], "note": "x"}'
        if "gzip" not in request.query:
            return web.Response(body=body, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Encoding": "gzip", "Content-Type": "application/json"})
        await response.prepare(request)
        await response.write(gzip.compress(body))
        return response

    async def events(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while event := await state.more.get():
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        return response

    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data)
        return socket

    app = web.Application(client_max_size=1 << 26)
    app.add_routes(
        [
            web.post("/charge{rest:.*}", charge),
            web.get("/quote", quote),
            web.get("/events", events),
            web.get("/ws", echo),
        ]
    )
    state.runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None)
    await state.runner.setup()
    await web.TCPSite(state.runner, "127.0.0.1", 0).start()
    state.address = f"127.0.0.1:{state.runner.addresses[0][1]}"
    yield state
    await state.runner.cleanup()
