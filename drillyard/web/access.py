"""Who may read the dashboard and press its buttons. See "Who can reach it" in docs/dashboard.md."""

import hmac
import ipaddress

from aiohttp import web
from aiohttp.typedefs import Handler

from drillyard.settings import Settings
from drillyard.web.rendering import page

_COOKIE = "drillyard"
_HEADERS = {
    # Charts and diagrams place their parts with style attributes.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a form would be posted with the Origin `null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._token = settings.ui_token.get_secret_value() if settings.ui_token else None
        self._public = (settings.ui_url or "").rstrip("/")

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at 127.0.0.1, and the browser then lets it read what that name serves.
        if not (self._token or is_loopback(request.url.host or "")):
            raise web.HTTPForbidden(text="Open the dashboard at 127.0.0.1 or localhost, or set DRILLYARD_UI_TOKEN.")
        if request.method not in ("GET", "HEAD") and not self._from_own_page(request):
            raise web.HTTPForbidden(text="Only the dashboard's own pages can send this request.")
        if not self._token or self._signed_in(request) or request.path.startswith("/static/"):
            return await handler(request)
        offered = (await request.post()).get("token") if request.method == "POST" else None
        if not (isinstance(offered, str) and _same(offered.strip(), self._token)):
            return page(request, "sign_in.html", status=401, wrong=offered is not None)
        # The form is posted to the page that was asked for. A path that starts with // would name another host.
        reply = web.Response(status=303, headers={"Location": "/" + request.raw_path.lstrip("/\\")})
        secure = request.headers["Origin"].startswith("https:")
        reply.set_cookie(_COOKIE, self._proof, httponly=True, samesite="Lax", secure=secure)
        return reply

    @property
    def _proof(self) -> str:
        """The browser keeps this, and not the token. It still holds after a restart."""
        return hmac.new((self._token or "").encode(), b"dashboard", "sha256").hexdigest()

    def _signed_in(self, request: web.Request) -> bool:
        header = request.headers.get("Authorization", "")
        return _same(request.cookies.get(_COOKIE, ""), self._proof) or _same(header, f"Bearer {self._token}")

    def _from_own_page(self, request: web.Request) -> bool:
        origin = request.headers.get("Origin")
        return bool(origin) and origin in (f"http://{request.host}", f"https://{request.host}", self._public)


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(*(text.encode(errors="replace") for text in (offered, secret)))
