"""The dashboard's routes, and its life as a process."""

import asyncio
import gc
import signal
from collections.abc import Callable
from importlib import resources

from aiohttp import web
from aiohttp.typedefs import Handler

from drillyard.client.session import open_evidence
from drillyard.errors import DrillyardError, Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.report.html import environment
from drillyard.settings import Settings
from drillyard.spec.addresses import join
from drillyard.stack.notices import Notify
from drillyard.web.access import Access, add_headers, is_loopback
from drillyard.web.actions import Actions
from drillyard.web.pages import Pages
from drillyard.web.rendering import CALM, page

_STATIC = {"dashboard.css": "text/css", "refresh.js": "text/javascript"}
_LARGEST_REQUEST = 4096


async def _static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _STATIC:
        raise web.HTTPNotFound
    text = (resources.files("drillyard.web") / "static" / name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=_STATIC[name])


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return page(request, "problem.html", status=404, heading="There is no such page", problem="")
    except DrillyardError as error:
        outage = isinstance(error, Unavailable)
        heading = "A server that the dashboard needs does not answer" if outage else "That cannot be shown"
        advice = ". If you stopped the local stack, `drillyard up` starts it again" * outage
        values = {"heading": heading, "problem": f"{str(error).rstrip('.')}{advice}"}
        refresh = CALM * (request.method == "GET")
        return page(request, "problem.html", status=503 if outage else 404, refresh=refresh, **values)


def application(store: Store, settings: Settings) -> web.Application:
    actions = Actions(store)
    pages = Pages(store, actions)
    app = web.Application(middlewares=[Access(settings).check, _explain_errors], client_max_size=_LARGEST_REQUEST)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get("/", pages.runs),
            web.get("/runs/{run}", pages.run),
            web.get("/runs/{run}/jobs/{job}", pages.job),
            web.get("/trend", pages.trend),
            web.get("/compare", pages.compare),
            web.get("/schedules", actions.list_schedules),
            web.get("/static/{name}", _static),
            web.post("/runs/{run}/stop", actions.stop),
            web.post("/stop-all", actions.stop_all),
            web.post("/schedules/{name}/{change:pause|resume}", actions.change_schedule),
        ]
    )
    return app


async def serve(host: str, port: int, notify: Notify, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM. `announce` is given the address once pages are served."""
    settings, ended = Settings.read(), asyncio.Event()
    if not (is_loopback(host) or settings.ui_token):
        raise Invalid(
            f"--host {host} would let other machines read runs and stop them. "
            "Set DRILLYARD_UI_TOKEN to a secret of at least 16 characters, which the dashboard will then ask for."
        )
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    async with open_evidence(notify) as store:
        runner = web.AppRunner(application(store, settings), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise Invalid(f"cannot listen on {join(host, port)}: {error.strerror}. Try another --port.") from None
            _prepare()
            announce(f"http://{join(host, runner.addresses[0][1])}")
            await ended.wait()
        finally:
            await runner.cleanup()


def _prepare() -> None:
    """So that no page waits for a template to be compiled, or for a collection to walk the libraries."""
    templates = environment(__package__)
    for name in templates.list_templates():
        templates.get_template(name)
    gc.freeze()
