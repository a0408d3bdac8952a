"""What an HTTP request means as a write: whether it is one, whether it may be repeated, and what it made."""

import base64
import re
from contextlib import suppress
from urllib.parse import parse_qsl

from drillyard.spec.interception import LIVE_KEY
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.proxy.digests import Digests, Fields, fields_of, made_ids
from drillyard.targets.injector.proxy.message import Message, header

_IDEMPOTENT = ("PUT", "DELETE")
_KEY_HEADERS = (b"idempotency-key", b"x-idempotency-key", b"idempotent-key", b"paypal-request-id", b"x-idempotency-id")
_MODEL_PATH = re.compile(
    r"/(?:completions|embeddings|responses|messages|moderations|count_tokens|api/(?:chat|generate|embed))$"
)
_MODEL_ONLY_PATH = re.compile(
    r"/chat/completions$|/models/[^/]+:(?:(?:stream)?generateContent|embedContent)$", re.IGNORECASE
)
_LIVE_KEY = re.compile(LIVE_KEY.pattern.encode())
_BASIC_AUTHORIZATION = re.compile(rb": [Bb]asic ([\w+/=]+)\r")
_GRAPHQL_QUERY = re.compile(r"\s*(?:query\b|\{)")


class Write:
    def __init__(self, method: str, path: str, query: str, message: Message) -> None:
        self._method, self._path, self._message = method, path, message
        in_query = [(f"?.{name}", value) for name, value in parse_qsl(query, keep_blank_values=True)]
        body = fields_of(message.body, message.header(b"content-type") or b"")
        self._fields: Fields = [("/", path), *in_query, *body]
        self._named = dict(body)

    @property
    def only_reads(self) -> bool:
        """Calls to a model, GraphQL queries, and requests for an OAuth token."""
        named, path = self._named, self._path
        return bool(
            _MODEL_ONLY_PATH.search(path)
            or ("model" in named and _MODEL_PATH.search(path))
            or ("graphql" in path.lower() and _GRAPHQL_QUERY.match(named.get("query", "x")))
            or "grant_type" in named
        )

    def sent(self, digests: Digests) -> dict[str, object]:
        repeat = "harmless" if self._method in _IDEMPOTENT else "unknown"
        return {**digests.of_write(self._fields, idempotency_key(self._message)), "repeat": repeat}

    def answered(self, digests: Digests, models: Models, head: bytes, body: bytes) -> dict[str, object]:
        answer = fields_of(body, header(head, b"content-type") or b"")
        models.note_resources(made_ids(answer, self._fields, self._path))
        location = header(head, b"location") if head[9:12] == b"201" else None
        return digests.of_answer(answer, self._fields, self._path, location)


def idempotency_key(message: Message) -> bytes | None:
    return next(filter(None, map(message.header, _KEY_HEADERS)), None)


def holds_live_key(data: bytes) -> bool:
    """`data` is any part of a request."""
    for credentials in _BASIC_AUTHORIZATION.findall(data):
        with suppress(ValueError):
            data += b" " + base64.b64decode(credentials)
    return _LIVE_KEY.search(data) is not None
