"""The `redis` source and probe: the reply to one command that only reads."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import hiredis

from drillyard.activities.sources.client import OutOfReach, ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats.json_rows import parse_json
from drillyard.activities.sources.formats.rows import MAX_DOCUMENT, Numbered, Row, of_json
from drillyard.spec.sources import Redis

_CHUNK = 256 * 1024


def _of_value(text: str) -> Row:
    with suppress(ValueError):
        if text.lstrip().startswith("{"):
            return dict(parse_json(text))
    return {"value": text}


def _of_entry(entry: list[Any]) -> Row:
    """A field that holds a JSON object can be reached into, as in `data.order`."""
    row: Row = {"id": entry[0]}
    for name, text in zip(entry[1][::2], entry[1][1::2], strict=True):
        row[name] = text if (parsed := _of_value(text)) == {"value": text} else parsed
    return row


_SETS = ("SMEMBERS", "ZRANGE", "ZREVRANGE", "ZRANGEBYSCORE", "KEYS")


def _of_field(field: str, text: str) -> Row:
    return {"field": field, **_of_value(text)}


_ROW_OF: dict[str, Callable[..., Row]] = {"XRANGE": _of_entry, "XREVRANGE": _of_entry, "HGETALL": _of_field}
_ROW_OF.update((name, _of_value) for name in ("LRANGE", "HVALS", "MGET", "GET", "SORT_RO", *_SETS))
_NUMBERS = ("LLEN", "XLEN", "SCARD", "ZCARD", "ZCOUNT", "HLEN", "GET", "HGET", "DBSIZE")


class RedisClient(SourceClient[Redis], ProbeClient[Redis]):
    errors = (hiredis.HiredisError,)

    async def batches(self, settings: Redis, query: RowsQuery) -> AsyncGenerator[Numbered, None]:
        name = _allowed(settings, list(_ROW_OF), "source")
        scored = name.startswith("Z") and "WITHSCORES" in map(str.upper, settings.command[4:])
        row_of = (lambda text, score: {"score": score, **_of_value(text)}) if scored else _ROW_OF[name]
        width, count, left = 2 if scored or name == "HGETALL" else 1, 0, list[Any]()
        if ("value" if name in _SETS else "field" if name == "HGETALL" else None) in query.table.columns[:1]:
            query.warn(f"{name} gives each {query.table.columns[0]} only once, so a duplicate cannot show there")
        async with aclosing(_items(settings)) as parts:
            async for part in parts:
                items = [*left, *(item for item in part if item is not None)]
                whole = len(items) - len(items) % width
                if name == "GET" and items and items[0].lstrip().startswith("["):
                    yield of_json(parse_json(items[0]), "the value")
                    return
                yield _numbered(items[:whole], width, row_of, count)
                count, left = count + whole // width, items[whole:]

    async def value(self, settings: Redis, query: Query) -> Any:
        _allowed(settings, _NUMBERS, "probe")
        async with aclosing(_items(settings)) as parts:
            return (await anext(parts))[0]


def _allowed(settings: Redis, known: Sequence[str], what: str) -> str:
    if (name := settings.command[0].upper()) not in known:
        raise ValueError(f"a {what} cannot use the command {name!r}: choose from {', '.join(sorted(known))}")
    return name


def _numbered(items: list[Any], width: int, row_of: Callable[..., Row], before: int) -> Numbered:
    for number, first in enumerate(range(0, len(items), width), before + 1):
        yield f"row {number}", row_of(*items[first : first + width])


@asynccontextmanager
async def _asking(settings: Redis) -> AsyncGenerator[asyncio.StreamReader, None]:
    url = urlsplit(settings.url)
    database = url.path.strip("/")
    if url.scheme not in ("redis", "rediss") or not url.hostname or not (database or "0").isdigit():
        raise ValueError("`url` must be a Redis URL, as in redis://host:6379/0")
    tls = await asyncio.to_thread(ssl.create_default_context) if url.scheme == "rediss" else None
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 6379, ssl=tls)
    try:
        login = ("AUTH", *map(unquote, filter(None, (url.username, url.password)))) if url.password else ()
        for command in filter(None, (login, ("SELECT", database) if database.strip("0") else ())):
            writer.write(_packed(command))
            await _first_line(reader)
        writer.write(_packed(settings.command))
        yield reader
    finally:
        writer.transport.abort()


def _packed(command: Any) -> bytes:
    return bytes(hiredis.pack_command(tuple(command)))


async def _first_line(reader: asyncio.StreamReader) -> bytes:
    if not (line := await reader.readline()).endswith(b"\r\n"):
        raise OutOfReach("Redis closed the connection")
    if line.startswith(b"-"):
        failure = OutOfReach if line.startswith((b"-LOADING", b"-BUSY")) else ValueError
        raise failure(f"Redis answered: {line[1:].decode(errors='replace').strip()}")
    return line


async def _items(settings: Redis) -> AsyncGenerator[list[Any], None]:
    """One command sees one state of a list, where pages would shift. Its reply is parsed as it comes."""
    async with _asking(settings) as reader:
        line, parser = await _first_line(reader), hiredis.Reader(encoding="utf-8", errors="replace")
        left, unparsed = int(line[1:]) if line.startswith(b"*") else 1, 0
        parser.feed(b"" if line.startswith(b"*") else line)
        while left > 0:
            if items := list(iter(parser.gets, False)) if line[:1] != b":" else [int(line[1:])]:
                left, unparsed = left - len(items), 0
                yield items
            elif not (chunk := await reader.read(_CHUNK)):
                raise OutOfReach("Redis closed the connection in the middle of its reply")
            elif (unparsed := unparsed + len(chunk)) > MAX_DOCUMENT:
                raise ValueError(f"a value is larger than the limit of {MAX_DOCUMENT // 2**20} MiB")
            else:
                parser.feed(chunk)
