"""Rows from JSON Lines, JSON or CSV, read as a stream. What cannot be read raises ValueError, with its line."""

import codecs
import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from drillyard.activities.sources.formats import csv_rows, guesses, json_rows
from drillyard.activities.sources.formats.long_json import LongDocument
from drillyard.activities.sources.formats.pages import refuse_one_page
from drillyard.activities.sources.formats.rows import MAX_DOCUMENT, IncompleteLastRow, Numbered, of_json
from drillyard.spec.sources import Layout

LONG_DOCUMENT = 4 * 2**20
"""A ledger that is one JSON value of more bytes than this is not held whole."""


@dataclass(frozen=True)
class Table:
    """What is known of a text before it is read."""

    layout: Layout
    columns: Sequence[str]
    """They find a CSV header. The first says whose a row is, or when it came."""
    key_columns: Collection[str] = ()
    """A file may be read in the middle of a write, and these columns would mislead if cut short."""


def read(file: IO[bytes], table: Table, name_or_content_type: str = "") -> Numbered:
    """As `read_as_written`, with an envelope around the rows opened."""
    if table.columns and (document := long_document(file, table.layout, None)):
        yield from document.rows()
        refuse_one_page(document.envelope, document.count)
    else:
        yield from unwrap(read_as_written(file, table, name_or_content_type), table.columns)


def read_as_written(file: IO[bytes], table: Table, name_or_content_type: str = "") -> Numbered:
    lines, layout = _lines(file, table.layout), table.layout
    head: list[str] = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        return
    everything = itertools.chain(head, lines)
    stated = layout.format or ("csv" if layout.delimiter or guesses.is_csv(name_or_content_type) else None)
    match stated or guesses.format_of(head[-1], has_columns=bool(table.columns)):
        case "csv":
            yield from csv_rows.of_lines(everything, table.columns, table.key_columns, layout.delimiter)
        case "text":
            yield from ((f"line {n}", {"line": line.strip()}) for n, line in enumerate(everything, 1) if line.strip())
        case "json" if not guesses.is_whole_json(head[-1]):
            yield from json_rows.of_document(everything)
        case _:
            yield from json_rows.of_lines(everything)


def unwrap(rows: Numbered, columns: Collection[str]) -> Numbered:
    for place, row in rows:
        if place == "line 1" and (inside := guesses.rows_in_envelope(row, columns)) is not None:
            refuse_one_page(row, len(inside))
            yield from of_json(inside, place)
        else:
            yield place, row


def long_document(file: IO[bytes], layout: Layout, keys: Sequence[str] | None) -> LongDocument | None:
    encoding = _encoding(file, layout)
    start = file.read(LONG_DOCUMENT)
    file.seek(0)
    if len(start) < LONG_DOCUMENT or layout.format not in (None, "json"):
        return None
    if not guesses.begins_one_long_value(start.decode(encoding, "replace")):
        return None
    return LongDocument(_AsUtf8(file, encoding), keys)


def whole_json(file: IO[bytes], layout: Layout) -> Any:
    try:
        return json_rows.parse_json("".join(_lines(file, layout)))
    except ValueError as error:
        raise ValueError(f"the reply is not JSON: {error}") from None


class _AsUtf8:
    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._text = codecs.getreader(encoding)(file)

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode() if size else b""


def _encoding(file: IO[bytes], layout: Layout) -> str:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if not layout.encoding:
        return guesses.encoding(start)
    return "utf-8-sig" if codecs.lookup(layout.encoding).name == "utf-8" else layout.encoding


def _lines(file: IO[bytes], layout: Layout) -> Iterator[str]:
    text = io.TextIOWrapper(file, _encoding(file, layout), newline="")
    try:
        while line := text.readline(MAX_DOCUMENT):
            if len(line) == MAX_DOCUMENT:
                raise ValueError(f"a line is longer than the limit of {MAX_DOCUMENT // 2**20} MiB")
            yield line
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise IncompleteLastRow from None
        if layout.encoding:
            raise ValueError(f"it is not {layout.encoding} text: correct its `encoding`") from None
        raise ValueError(
            "it is neither UTF-8 nor UTF-16 text: save it as UTF-8, or give its encoding, as in `encoding: cp1252`"
        ) from None
    finally:
        if not file.closed:
            text.detach()  # The file is the caller's, and may be read again.
