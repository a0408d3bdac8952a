"""Tells from a connection's first bytes which protocol it speaks, and which host it wants."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from drillyard.targets.injector.protocols.http.framing import REQUEST_LINE
from drillyard.targets.injector.protocols.tcp.reader import recognise
from drillyard.targets.injector.proxy.message import header, text

MOST_BYTES = 32 << 10
_SERVER_NAME, _ALPN = 0, 16
_ASKS_FOR_ENCRYPTION = b"\x04\xd2"
_POSTGRES_OPENINGS = (b"\0\3", _ASKS_FOR_ENCRYPTION)
_BEGINS_A_REQUEST = re.compile(rb"[A-Z]{3,7} [/*\w]\S* HTTP/1\.[01]\r\n|(?:GET|POST|PUT|PATCH|DELETE) /\S*$").match
_HOST_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,253}").fullmatch


@dataclass(frozen=True)
class Opening:
    protocol: str
    host: str | None = None
    tls: bool = False
    unreadable: str = ""
    """Why it can only be passed on as bytes."""
    through_proxy: tuple[str, int] | None = None
    """Where it asks an HTTP proxy to take it."""
    tunnel_bytes: int = 0
    """The length of its CONNECT request."""


def of_client(data: bytes) -> Opening | None:
    """None if more bytes are needed."""
    whole = len(data) >= MOST_BYTES
    if data.startswith(b"\x16\x03"):
        complete = len(data) >= 5 + int.from_bytes(data[3:5]) and len(data) > 5
        return _of_tls(data) if complete or whole else None
    if (spoken := recognise(data)) != "other":
        return Opening("grpc" if spoken == "http2" else spoken)
    if _BEGINS_A_REQUEST(data):
        return _of_http(data) if b"\r\n\r\n" in data or whole else None
    if data.startswith(b"\0\0") and data[4:6] in _POSTGRES_OPENINGS:
        return Opening("postgres", tls=data[4:6] == _ASKS_FOR_ENCRYPTION)
    return _UNKNOWN


def of_server(data: bytes) -> Opening:
    return Opening("nats") if data.startswith(b"INFO {") else _UNKNOWN


_UNKNOWN = Opening("tcp", unreadable="Drillyard does not know its protocol")


def _of_http(data: bytes) -> Opening:
    head, line = data[: data.find(b"\r\n\r\n") + 4], REQUEST_LINE(data)
    if not line:
        return _UNKNOWN
    tunnel, target = line[1] == b"CONNECT", text(line[2])
    try:
        if tunnel or target.startswith("http://"):
            url = urlsplit(f"//{target}" if tunnel else target)
            return Opening("http", through_proxy=(url.hostname or "", url.port or 80), tunnel_bytes=len(head) * tunnel)
        return Opening("http", _name(urlsplit(f"//{text(header(head, b'host') or b'')}").hostname))
    except ValueError:
        return Opening("http")


def _of_tls(data: bytes) -> Opening:
    """Reads a ClientHello (RFC 8446, section 4.1.2). The ssl module shows its name only once it has accepted it."""
    at, extensions = 43, {}
    for width in (1, 2, 1):  # The session id, the cipher suites and the compression methods.
        at += width + int.from_bytes(data[at : at + width])
    at += 2
    while at + 4 <= len(data):
        end = at + 4 + int.from_bytes(data[at + 2 : at + 4])
        extensions[int.from_bytes(data[at : at + 2])], at = data[at + 4 : end], end
    host = _name(text(extensions.get(_SERVER_NAME, b"")[5:]))
    offered = extensions.get(_ALPN, b"http/1.1")
    if b"http/1." in offered:
        return Opening("http", host, tls=True)
    if b"\2h2" in offered:
        return Opening("grpc", host, tls=True)
    return Opening("tcp", host, unreadable="it speaks a protocol inside TLS that Drillyard does not know")


def _name(host: str | None) -> str | None:
    return host.lower().rstrip(".") if host and _HOST_NAME(host) else None
