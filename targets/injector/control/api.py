"""The injector's HTTP API: `POST /v1/OPERATION` with a JSON body and a bearer token."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from drillyard.errors import DrillyardError, Unavailable
from drillyard.records import wire
from drillyard.spec.model import WITHOUT_ADDITIONS, Model
from drillyard.targets.injector.control import reads
from drillyard.targets.injector.control.service import Injector
from drillyard.targets.injector.control.waiting import StillWorking

_Request = TypeVar("_Request", bound=Model)
_MOST_BODY_BYTES = 8 << 20


def application(injector: Injector, tokens: Sequence[str]) -> web.Application:
    accepted = [f"Bearer {token}".encode() for token in tokens]

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not any(hmac.compare_digest(offered, token) for token in accepted):
            return web.Response(
                status=HTTPStatus.UNAUTHORIZED,
                text=(
                    "the injector's token is missing or wrong: give the worker and the injector the same "
                    "DRILLYARD_INJECTOR_TOKEN"
                ),
            )
        try:
            return await handler(request)
        except StillWorking:
            return web.Response(status=HTTPStatus.ACCEPTED)
        except ConnectionError:  # The caller has gone, and nobody reads this.
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
        except DrillyardError as error:
            return web.Response(status=_status(error), text=str(error).encode(errors="replace").decode())

    async def sign(_: web.Request, response: web.StreamResponse) -> None:
        response.headers[wire.HEADER] = "1"

    async def read(request: web.Request) -> web.StreamResponse:
        asked = await _parse(request, wire.Read)
        target = await injector.target(asked.reference)
        async with aclosing(reads.read(target, asked.section, asked.name)) as chunks:
            try:
                first = await anext(chunks, b"")
            except Unavailable as error:
                raise type(error)(target.scrub(str(error))) from None
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(first)
            async for chunk in chunks:
                await response.write(chunk)
        return response

    app = web.Application(middlewares=[guard], client_max_size=_MOST_BODY_BYTES)
    app.on_response_prepare.append(sign)
    app.add_routes(
        [
            _route(wire.Ticket, injector.claim),
            _route(wire.Inject, injector.inject),
            _route(wire.OfLease, injector.renew),
            _route(wire.OfLease, injector.lift),
            _route(wire.OfLease, injector.revert),
            _route(wire.OfRun, injector.observe),
            _route(wire.OfRun, injector.release),
            _route(wire.Call, injector.call),
            _route(wire.CheckAnswer, injector.check_answer),
            _route(wire.FindReply, injector.find_reply),
            _route(wire.NextJob, injector.next_job),
            _route(wire.Open, injector.open),
            _route(wire.Halt, injector.halt),
            _route(wire.Sweep, injector.sweep),
            _route(wire.Nothing, injector.status),
            web.post("/v1/read", read),
        ]
    )
    return app


def _status(error: DrillyardError) -> HTTPStatus:
    if isinstance(error, wire.MissingFile):
        return HTTPStatus.GONE
    return HTTPStatus.SERVICE_UNAVAILABLE if isinstance(error, Unavailable) else HTTPStatus.FORBIDDEN


def _route(shape: type[_Request], operation: Callable[[_Request], Awaitable[Model]]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        answer = await operation(await _parse(request, shape))
        token = WITHOUT_ADDITIONS.set(wire.API_HEADER not in request.headers)
        try:
            return web.Response(text=answer.model_dump_json(), content_type="application/json")
        finally:
            WITHOUT_ADDITIONS.reset(token)

    return web.post(f"/v1/{operation.__name__}", handle)


async def _parse(request: web.Request, shape: type[_Request]) -> _Request:
    try:
        return shape.model_validate_json(await request.read())
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "body"
        raise web.HTTPBadRequest(text=f"the injector cannot read this request: {field}: {problem['msg']}") from None
