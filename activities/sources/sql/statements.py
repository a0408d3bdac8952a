"""What all databases share: the one parameter of a query, and values as JSON."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal

import asyncpg
from pydantic import JsonValue

from drillyard.activities.sources.formats.rows import Numbered
from drillyard.spec.numbers import as_written


def with_run_started(query: str, value: str, quoted: str) -> str:
    """`quoted` is a verbose pattern for the database's strings and quoted names, which are left as they are."""
    tokens = re.compile(
        rf"{quoted} | --[^\n]* | /\*.*?\*/ | :: | (?P<parameter>:run_started\b)", re.DOTALL | re.VERBOSE
    )
    return tokens.sub(lambda found: value if found["parameter"] else found[0], query)


def rows_of(names: Sequence[str], records: Iterable[Iterable[object]], before: int = 0) -> Numbered:
    if len(set(names)) < len(names):
        raise ValueError("the query returns two columns with the same name. Rename one with AS")
    for number, record in enumerate(records, before + 1):
        yield f"row {number}", dict(zip(names, map(_as_json, record), strict=True))


def _as_json(value: object) -> JsonValue:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(value)
        if isinstance(value, float):
            return value
        return int(value) if value == int(value) else as_written(str(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple | asyncpg.Record):
        return [_as_json(item) for item in value]
    return str(value)
