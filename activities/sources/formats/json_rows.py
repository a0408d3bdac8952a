"""Rows from JSON Lines, and from JSON that is small enough to hold whole."""

import io
import json
import re
from collections.abc import Iterable
from typing import Any

from drillyard.activities.sources.formats.rows import (
    MAX_DOCUMENT,
    IncompleteLastRow,
    Numbered,
    Row,
    ends_its_line,
    of_json,
)
from drillyard.spec.numbers import as_recorded


def _unique(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"duplicate key {key!r}")
            seen.add(key)
    return row


# NaN and Infinity become text, so that every row can be stored as JSON.
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=str, parse_float=as_recorded)


def _storable(value: Any, text: str) -> Any:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    if "\\ud" in text or "\\uD" in text:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def parse_json(text: str) -> Any:
    try:
        return _storable(_DECODER.decode(text), text)
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


def of_lines(lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except json.JSONDecodeError as error:
            if not ends_its_line(line):
                raise IncompleteLastRow from None
            raise ValueError(f"line {number} is not JSON: {error.msg}") from None
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        yield from of_json(value, f"line {number}")


def of_document(lines: Iterable[str]) -> Numbered:
    """One value spread over lines, or several, as jq prints them."""
    buffer = io.StringIO()
    for line in lines:
        if buffer.write(line) and buffer.tell() > MAX_DOCUMENT:
            raise ValueError(f"it is larger than the limit of {MAX_DOCUMENT // 2**20} MiB: write it as JSON Lines")
    text, position, number = buffer.getvalue(), 0, 1
    while start := re.compile(r"\S").search(text, position):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if "\n" not in text[error.pos :] and not text.endswith(("}", "]")):
                raise IncompleteLastRow from None
            raise ValueError(f"line {error.lineno} is not JSON: {error.msg}") from None
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        yield from of_json(_storable(value, text[position:end]), f"line {number}")
        number, position = number + text.count("\n", position, end) + (position == 0), end
