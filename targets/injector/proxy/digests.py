"""Reduces a write and its answer to digests, by which the judge can tell a repeat without seeing any payload."""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import parse_qsl

import orjson

from drillyard.records.evidence import FREE_TEXT
from drillyard.targets.injector.agents.rpc_call import ID_IN_TEXT

Fields = list[tuple[str, str]]
_MOST_FIELDS = 40
_MOST_DEPTH = 20
_KEY_FIELD = re.compile(r"idempoten\w*|client(?:request)?token|messagededuplicationid|dedup\w*(?:key|id)")
_PER_TRY = re.compile(
    r"nonce|signature|(?:attempt|retry|retries|try|tries)(?:no|num|number|count)?|traceparent"
    r"|x?(?:req|request|trace|span|correlation|log|response|debug)(?:id|uuid)"
)
"""Fields that tell one try from another, and never one write or resource from another."""
_TIME_NAME = re.compile(r"ts|time|timestamp|now|\w*(?:sent|created|requested|updated|issued)(?:at|time|on)?")
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?")
_ID_NAME = re.compile(r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:id|uuid|guid|sid|ref|reference|number|no|seq)$")
_NO_RESOURCE = re.compile(r"version|revision|etag|session|server|node|host|instance")
_SENTENCE = re.compile(r"[^ ]+ [^\0]{1,500}")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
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


@lru_cache(maxsize=4096)
def _last(path: str) -> str:
    return re.split(r"[.\[]", path)[-1].rstrip("]")


@lru_cache(maxsize=4096)
def _plain(path: str) -> str:
    return re.sub(r"[^a-z0-9]", "", _last(path).lower())


@lru_cache(maxsize=4096)
def _differs_by_try(path: str) -> bool:
    return any(kind.fullmatch(_plain(path)) for kind in (_KEY_FIELD, _PER_TRY, _TIME_NAME))


@lru_cache(maxsize=4096)
def _kind_of_id(path: str, where: str) -> Literal["own", "other", "perhaps", "none"]:
    """What a field of the answer to a call to `where` names. `perhaps` is a field such as `charge`, with no suffix."""
    *above, name = path.split(".")
    named, stem, place = _ID_NAME.search(name), _plain(_ID_NAME.sub("", name)), where.lower()
    if (
        _PER_TRY.fullmatch(_plain(path))
        or _PER_TRY.fullmatch(_plain("".join(path.split(".")[-2:])))
        or _NO_RESOURCE.search(stem)
    ):
        return "none"
    about_itself = all(part.isdigit() or part in _WRAPPERS or part.lower() in place for part in above)
    if named and about_itself and (not stem or stem in place.rstrip("/*").rpartition("/")[2]):
        return "own"
    return "other" if named else "perhaps" if name and name.lower() in place else "none"


def made_ids(answer: Fields, asked: Fields, where: str) -> list[str]:
    """Those that name a call to `where`, or what it made. Another id, such as a product's, says what a job is about."""
    echoes = {value for _, value in asked}
    own = (
        value
        for path, value in answer
        if _kind_of_id(path, where) == "own" or _last(path) == ID_IN_TEXT or _PER_TRY.fullmatch(_plain(path))
    )
    return [value for value in own if value not in echoes]


def _is_the_time(value: str) -> bool:
    if not value[:4].isdigit() or len(value) < 10:
        return False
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
        kept = sorted((path, self._lasting_part(value)) for path, value in fields if not _differs_by_try(path))
        rest = [text for field in kept[_MOST_FIELDS:] for text in field]
        content = self._by_name([*kept[:_MOST_FIELDS], *([("", self.of(*rest))] if rest else [])])
        names_job = any(self._job.search(value) for _, value in fields)
        return {"content": content, "key": self.of(*keys) if keys else None, "names_job": names_job}

    def _lasting_part(self, value: str) -> str:
        """A sentence such as `charged ch_17` is known by its words."""
        value = "" if _is_the_time(value) else _DATE_TIME.sub("", self._job.sub("", value))
        return re.sub(r"\b[\w-]*\d[\w-]*", "0", value) if _SENTENCE.fullmatch(value) else value

    def of_answer(self, answer: Fields, asked: Fields, where: str, location: bytes | None = None) -> dict[str, object]:
        """The `resource`, `names` and `figures` of a call to `where`, a path or a subject."""
        echoes = {(_plain(path), value) for path, value in asked}
        in_path = set(dict(asked).get("/", "").split("/"))
        own, others = [], []
        for path, value in answer:
            kind, is_id = _kind_of_id(path, where), _last(path) == "id"
            # What the caller sent and got back names nothing new, unless it is the thing's own id.
            echoed = ((_plain(path), value) in echoes or self._job.fullmatch(value)) and not is_id
            if kind == "none" or echoed or value in in_path or not value or _is_the_time(value):
                continue
            if kind == "own":
                own.append((path.count("."), not is_id, value))
            elif kind == "other" or any(map(str.isdigit, value)):
                others.append((path, value))
        resource = min(own)[2] if own else location.decode("latin-1") if location else None
        numbers = [
            it for path, it in answer if _NUMBER.fullmatch(it) and not (_differs_by_try(path) or _is_the_time(it))
        ]
        names = self._by_name(others[:_MOST_FIELDS])
        return {"resource": resource and self.of(resource), "names": names, "figures": self.of(*numbers)}

    def _by_name(self, fields: Iterable[tuple[str, str]]) -> dict[str, str]:
        found: dict[str, str] = {}
        for path, value in fields:
            name = self.of(path)[:6] + FREE_TEXT * (_SENTENCE.fullmatch(value) is not None)
            found[name] = self.of(found[name], value) if name in found else self.of(value)
        return found
