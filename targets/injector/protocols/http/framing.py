"""Where HTTP/1.1 messages begin and end (RFC 9112, section 6), and how to build one anew.

A proxy that must pass every byte on as it came needs offsets, which the parsers of servers do not give.
"""

import gzip
import json
import math
import re
import zlib
from http import HTTPStatus

from drillyard.spec.faults import Error
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.proxy.message import MAX_BODY, header

MAX_HEAD = 64 << 10
CHUNKED = -1
UNTIL_CLOSE = -2
EVENT_STREAM = b"text/event-stream"

REQUEST_LINE = re.compile(rb"(?:\r\n)?([A-Z-]+) ([^ \r\n]+) HTTP/1\.[01]\r\n").match
STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d\d\d)[ \r]").match
_COULD_BEGIN = re.compile(rb"\r?\n?[A-Z-]*(?:[ /]|\Z)").match
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,18}(?=[ \t]*\r\n))?").search
_PLAIN_SIZE = re.compile(rb"([1-9A-Fa-f][0-9A-Fa-f]{0,7})\r\n").match
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\r\n]*)?\r\n").fullmatch


class Unreadable(Exception):
    """The bytes are not HTTP/1.1, or are beyond the limits."""


def check_unfinished_head(data: bytes) -> None:
    """Waiting for the end of something that is no head would stall the connection."""
    if len(data) > MAX_HEAD or not _COULD_BEGIN(data) or data.count(b"\n") != data.count(b"\r\n"):
        raise Unreadable


def body_length(head: bytes, default: int) -> int:
    lowered = head.lower()
    if b"\r\ntransfer-encoding:" in lowered:
        if (header(lowered, b"transfer-encoding") or b"").endswith(b"chunked"):
            return CHUNKED
        raise Unreadable
    found = _CONTENT_LENGTH(lowered)
    if found is None:
        return default
    if found[1] is None:
        raise Unreadable
    return int(found[1])


class Body:
    """Follows one body through the reads that carry it."""

    __slots__ = ("_expects", "_left", "_length", "_line", "done")

    def __init__(self, length: int) -> None:
        self.done = length == 0
        self._length = length
        self._left = max(length, 0)
        self._line = b""
        self._expects = "size"

    @property
    def chunked(self) -> bool:
        return self._length == CHUNKED

    @property
    def until_close(self) -> bool:
        return self._length == UNTIL_CLOSE

    def take(self, data: bytes, at: int, payload: list[bytes] | None) -> int:
        """Returns where the body, or the data, ends. The body without its framing is added to `payload`."""
        size = len(data)
        # A stream's event usually comes as one whole chunk.
        while (
            self._length == CHUNKED and self._expects == "size" and not self._line and (line := _PLAIN_SIZE(data, at))
        ):
            end = line.end() + int(line[1], 16)
            if data[end : end + 2] != b"\r\n":
                break
            if payload is not None:
                payload.append(data[line.end() : end])
            at = end + 2
        while at < size and not self.done:
            if self._left or self._length == UNTIL_CLOSE:
                end = min(at + self._left, size) if self._left else size
                if payload is not None:
                    payload.append(data[at:end])
                if self._left:
                    self._left -= end - at
                    self.done = not self._left and self._length != CHUNKED
            else:
                end = data.find(b"\n", at) + 1 or size
                self._line += data[at:end]
                if self._line.endswith(b"\n"):
                    self._read_line()
                elif len(self._line) > MAX_HEAD:
                    raise Unreadable
            at = end
        return at

    def _read_line(self) -> None:
        line, self._line = self._line, b""
        if self._expects == "trailer":
            self.done = line == b"\r\n"
        elif self._expects == "end of chunk" and line == b"\r\n":
            self._expects = "size"
        elif self._expects == "size" and (found := _CHUNK_SIZE(line)):
            self._left = int(found[1], 16)
            self._expects = "end of chunk" if self._left else "trailer"
        else:
            raise Unreadable


def with_headers(head: bytes, changes: dict[bytes, bytes | None]) -> bytes:
    """Sets headers, or with None removes them."""
    names = {name.lower() for name in changes}
    kept = [line for line in head[:-4].split(b"\r\n") if line.partition(b":")[0].lower() not in names]
    added = [name + b": " + value for name, value in changes.items() if value is not None]
    return b"\r\n".join([*kept, *added, b"", b""])


def with_readable_encodings(head: bytes) -> bytes:
    """Keeps the upstream from choosing a compression that `decode` does not know."""
    offered = (header(head, b"accept-encoding") or b"").lower().split(b",")
    known = [each for each in offered if each.partition(b";")[0].strip() in (b"gzip", b"deflate", b"identity")]
    return head if known == offered else with_headers(head, {b"Accept-Encoding": b",".join(known) or b"identity"})


def for_the_server(head: bytes, url: bytes) -> bytes:
    """Turns a request to a proxy into one to its server. The connection ends with it: the next may be for another."""
    path = re.sub(rb"^http://[^/?]*/?", b"/", url)
    return with_headers(head.replace(url, path, 1), {b"Connection": b"close", b"Proxy-Connection": None})


def with_location_on_link(head: bytes, upstream: bytes, link: bytes) -> bytes:
    """A redirect to the upstream's own address would lead the client round the link. Both are `scheme://host`."""
    scheme, _, host = upstream.partition(b"://")
    usual_port = b":443" if scheme == b"https" else b":80"
    hosts = re.escape(host.removesuffix(usual_port)) + b"(?:%b)?" % usual_port
    if local := re.fullmatch(rb"(?:localhost|127\.0\.0\.1)(:\d+)", host):
        hosts = rb"(?:localhost|127\.0\.0\.1)" + local[1]
    own = rb"(\r\n(?:content-)?location:[ \t]*)(?:%b:)?//%b(?=[/?#\r])" % (scheme, hosts)
    return re.sub(own, lambda found: found[1] + link, head, flags=re.IGNORECASE)


def asks_to_close(head: bytes) -> bool:
    connection = (header(head, b"connection") or b"").lower()
    return b"close" in connection or (b" HTTP/1.0\r\n" in head and b"keep-alive" not in connection)


def content_type(head: bytes) -> bytes:
    return (header(head, b"content-type") or b"").lower().partition(b";")[0].strip()


def could_be_json(kind: bytes, length: int) -> bool:
    """Whether it is worth waiting for the whole body. A stream may never end."""
    return kind.endswith((b"/json", b"+json")) or (0 < length <= MAX_BODY and kind != EVENT_STREAM)


def is_compressed(head: bytes) -> bool:
    return (header(head, b"content-encoding") or b"identity").lower() != b"identity"


def chunk(data: bytes) -> bytes:
    """An empty one ends a body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def decode(head: bytes, payload: bytes) -> bytes | None:
    """None if the encoding is unknown, or the content is broken or too large."""
    encoding = (header(head, b"content-encoding") or b"identity").lower()
    if encoding == b"identity":
        return payload
    if encoding not in (b"gzip", b"deflate"):
        return None
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes either wrapper
    try:
        content = inflater.decompress(payload, MAX_BODY)
    except zlib.error:
        return None
    return content if inflater.eof and not inflater.unused_data else None


def with_body(head: bytes, content: bytes) -> bytes:
    encoding = (header(head, b"content-encoding") or b"").lower()
    if encoding == b"gzip":
        content = gzip.compress(content, 1, mtime=0)
    elif encoding == b"deflate":
        content = zlib.compress(content, 1)
    stale = dict.fromkeys([b"Transfer-Encoding", b"Trailer", b"Content-MD5", b"Content-Digest", b"Digest"])
    return with_headers(head, {**stale, b"Content-Length": b"%d" % len(content)}) + content


def uncacheable(head: bytes) -> bytes:
    """A cache that kept a falsified reply would serve it after the rollback."""
    stale = dict.fromkeys(
        [b"ETag", b"Last-Modified", b"Expires", b"Surrogate-Control", b"CDN-Cache-Control", b"X-Accel-Expires"]
    )
    return with_headers(head, {**stale, b"Cache-Control": b"no-store"})


def refusal(error: Error) -> Forged:
    status = error.status or (429 if error.above else 503)
    usual = {"error": {"message": f"{_phrase(status)} (injected by Drillyard)", "code": status}}
    content = usual if error.body is None else error.body
    body = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    kind = "text/plain; charset=utf-8" if isinstance(content, str) else "application/json"
    # The header takes whole seconds only.
    wait = {} if error.retry_after is None else {"Retry-After": str(math.ceil(error.retry_after))}
    return Forged(
        body.encode(errors="backslashreplace"),
        status,
        kind,
        wait | {name: str(it) for name, it in error.headers.items()},
    )


def _phrase(status: int) -> str:
    return next((known.phrase for known in HTTPStatus if known == status), "Error")


def rendered(reply: Forged, *, head_only: bool = False, closing: bool = False) -> bytes:
    if reply.ending == "silence":
        return b""
    whole, body = reply.ending == "whole", reply.body
    if reply.streamed:
        length, body = "Transfer-Encoding: chunked", chunk(body) * bool(body) + chunk(b"") * whole
    else:
        length = f"Content-Length: {len(body) * (1 if whole else 2)}"
    # A 404 or a 410 may otherwise be cached.
    headers = {"Content-Type": reply.content_type, "Cache-Control": "no-store"} | {
        name.title(): it for name, it in reply.headers.items()
    }
    lines = [
        f"HTTP/1.1 {reply.status} {_phrase(reply.status)}",
        length,
        *(f"{name}: {it}" for name, it in headers.items()),
    ]
    lines += ["Connection: close"] * closing
    return "\r\n".join([*lines, "", ""]).encode() + (b"" if head_only else body)
