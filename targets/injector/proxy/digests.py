"""Reduces a write and its answer to digests, by which the judge can tell a repeat without seeing any payload."""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

Fields = list[tuple[str, str]]
_MOST_FIELDS = 40
_MOST_DEPTH = 20
_KEY_FIELD = re.compile(r"idempoten\w*|client(?:request)?token|messagededuplicationid|dedup\w*(?:key|id)")
_PER_TRY = re.compile(
    r"nonce|signature|(?:attempt|retry|retries|try|tries)(?:no|num|number|count)?|traceparent"
    r"|x?(?:req|request|trace|span|correlation|log|response)(?:id|uuid)"
)
"""Fields that tell one try from another, and never one write or resource from another."""
_TIME_NAME = re.compile(r"ts|time|timestamp|now|\w*(?:sent|created|requested|updated|issued)(?:at|time|on)?")
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?")
_ID_NAME = re.compile(r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:id|uuid|guid|sid|ref|reference|number|no|seq)$")
_NO_RESOURCE = re.compile(r"version|revision|etag|session|server|node|host|instance")
_WRAPPERS = ("data", "result", "object", "resource", "item")
_NEAR_NOW = 3600


def fields_of(body: bytes, content_type: bytes = b"") -> Fields:
    """A JSON or form body's values by their paths. Any other body is one field."""
    with suppress(ValueError):
        return list(_leaves(orjson.loads(body), "", 0))
    if b"x-www-form-urlencoded" in content_type.lower():
        return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    boundary = content_type.partition(b"boundary=")[2].strip(b'"')
    return [("body", (body.replace(boundary, b"") if boundary else body).decode("latin-1"))] if body else []


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and depth < _MOST_DEPTH:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}.{name}" if path else str(name), depth + 1)
    elif value is not None:
        yield path, str(value)


def _last(path: str) -> str:
    return re.split(r"[.\[]", path)[-1].rstrip("]")


def _plain(path: str) -> str:
    return re.sub(r"[^a-z0-9]", "", _last(path).lower())


def _is_the_time(value: str) -> bool:
    if not re.fullmatch(r"\d{10,19}(?:\.\d+)?", value):
        return _DATE_TIME.fullmatch(value) is not None
    return any(abs(float(value) / unit - time.time()) < _NEAR_NOW for unit in (1, 1e3, 1e6, 1e9))


class Digests:
    def __init__(self, salt: bytes, job_prefix: str) -> None:
        self._key = hashlib.blake2s(salt + job_prefix.encode()).digest()
        self._job = re.compile(rf"{re.escape(job_prefix)}-\d+-\d+")

    def of(self, *texts: str) -> str:
        return hashlib.blake2s("\0".join(texts).encode(errors="replace"), key=self._key, digest_size=6).hexdigest()

    def of_write(self, fields: Fields, key: bytes | None) -> dict[str, object]:
        """The `content` and `key` of its call. `key` is the one in its headers."""
        keys = (
            [key.decode("latin-1")] if key else [value for path, value in fields if _KEY_FIELD.fullmatch(_plain(path))]
        )
        kept = sorted(
            (path, "" if _is_the_time(value) else _DATE_TIME.sub("", self._job.sub("", value)))
            for path, value in fields
            if not any(kind.fullmatch(_plain(path)) for kind in (_KEY_FIELD, _PER_TRY, _TIME_NAME))
        )
        rest = [text for field in kept[_MOST_FIELDS:] for text in field]
        content = self._by_name([*kept[:_MOST_FIELDS], *([("", self.of(*rest))] if rest else [])])
        return {"content": content, "key": self.of(*keys) if keys else None}

    def of_answer(self, answer: Fields, asked: Fields, where: str, location: bytes | None = None) -> dict[str, object]:
        """The `resource` and `names` of a call to `where`, a path or a subject."""
        echoes = {(_plain(path), value) for path, value in asked}
        own, others = [], []
        for path, value in answer:
            *above, name = path.split(".")
            named, stem = _ID_NAME.search(name), _plain(_ID_NAME.sub("", name))
            about_itself = all(part.isdigit() or part in _WRAPPERS or part.lower() in where.lower() for part in above)
            if _PER_TRY.fullmatch(_plain(path)) or _NO_RESOURCE.search(stem) or _is_the_time(value) or not value:
                continue
            # What the caller sent and got back names nothing new, unless it is the thing's own id.
            if ((_plain(path), value) in echoes or self._job.fullmatch(value)) and name != "id":
                continue
            if named and about_itself and (not stem or stem in where.rstrip("/*").rpartition("/")[2].lower()):
                own.append((len(above), name != "id", value))
            elif named or (name and name.lower() in where.lower() and any(map(str.isdigit, value))):
                others.append((path, value))
        resource = min(own)[2] if own else location.decode("latin-1") if location else None
        return {"resource": resource and self.of(resource), "names": self._by_name(others[:_MOST_FIELDS])}

    def _by_name(self, fields: Iterable[tuple[str, str]]) -> dict[str, str]:
        found: dict[str, str] = {}
        for path, value in fields:
            name = self.of(path)[:6]
            found[name] = self.of(found.get(name, ""), value)
        return found
