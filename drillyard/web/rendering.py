"""A template as a response."""

import hashlib

from aiohttp import web

from drillyard.report.html import environment

LIVE, CALM = 300, 3000
"""The milliseconds after which a page asks for itself again: while it is changing, and otherwise."""


def page(request: web.Request, template: str, *, status: int = 200, refresh: int = 0, **values: object) -> web.Response:
    text = environment(__package__).get_template(template).render(request=request, refresh=refresh, **values)
    body = text.encode()
    tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    if status == 200 and request.headers.get("If-None-Match") == tag:
        return web.Response(status=304)
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers={"ETag": tag})
