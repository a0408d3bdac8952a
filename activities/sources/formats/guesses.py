"""Everything that is guessed about a text whose source does not say how it is written."""

import csv
import json
import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from drillyard.activities.sources.formats.json_rows import parse_json
from drillyard.activities.sources.formats.rows import Row
from drillyard.spec.messages import nearest

_DELIMITERS = ",;\t|"
OPTIONAL_COLUMNS = ("tenant", "status")
_TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\w]{0,2}[\d.,' ]+[^\w]{0,2}")
_UNIT = re.compile(r"[(\[].{1,20}[)\]]|[-%$€£¥]|[mµun]?s|sec|seconds|min|h|[kKMG]?B|bytes|k?g|pcs|UTC|USD|EUR|GBP")


class Header(NamedTuple):
    position: int
    delimiter: str
    names: list[str]


def encoding(start: bytes) -> str:
    return json.detect_encoding(start)


def is_csv(name_or_content_type: str) -> bool:
    """A rotated file has a number or a date after its extension."""
    return bool(re.search(r"\.[ct]sv([.-][\d._-]*\d)?(\.gz)?$|^\w+/(x-)?csv", name_or_content_type, re.IGNORECASE))


def format_of(first_line: str, *, has_columns: bool) -> Literal["json", "csv", "text"]:
    """A log's line may begin with a bracket too, as in `[ERROR] ...`."""
    line = first_line.lstrip()
    if re.match(r'\{|\[\s*($|[{["])', line) or (line.startswith("[") and is_whole_json(line)):
        return "json"
    return "csv" if has_columns else "text"


def is_whole_json(line: str) -> bool:
    try:
        parse_json(line)
    except ValueError as error:
        return not isinstance(error, json.JSONDecodeError)
    return True


def begins_one_long_value(start: str) -> bool:
    """`start` is the first part of a JSON text."""
    try:
        json.JSONDecoder().raw_decode(start.lstrip())
    except json.JSONDecodeError as error:
        return error.pos > len(start) // 2
    except RecursionError:
        return False
    return False


def rows_in_envelope(row: Row, columns: Collection[str]) -> list[Row] | None:
    """An envelope, such as {"charges": [...]}, is an object with none of the columns, and one list of objects.

    Where no columns are known, any other key could make it a row, so the list must stand alone.
    """
    named = any(column in row or column.removeprefix("$.").partition(".")[0] in row for column in columns)
    if named or not (columns or len(row) == 1):
        return None
    lists = [item for item in row.values() if isinstance(item, list)]
    return lists[0] if len(lists) == 1 and all(isinstance(item, dict) for item in lists[0]) else None


def header(head: list[str], columns: Collection[str], delimiter: str | None) -> Header:
    delimiters = delimiter or _DELIMITERS
    return _line_with(columns, head, delimiters) if columns else _first_line(head, delimiters)


def is_total(cells: Sequence[str]) -> bool:
    label, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(label)) and all(map(_AMOUNT.fullmatch, amounts))


def is_units(cells: Sequence[str]) -> bool:
    return all(map(_UNIT.fullmatch, filter(None, cells)))


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _first_line(head: list[str], delimiters: str) -> Header:
    """With no column to look for, a title cannot be told from a header, and a guess could drop a row."""
    filled = [index for index, line in enumerate(head) if line.strip(f' \r\n"{delimiters}') and line[:4] != "sep="]
    lines = [head[index] for index in filled[:2]]
    delimiter = max(delimiters, key=lambda each: [len(_cells(line, each)) for line in lines])
    index = filled[0] if filled else 0
    names = _cells(head[index], delimiter)
    # A spreadsheet pads a title with empty cells.
    while len(names) > 1 and not names[-1]:
        names.pop()
    return Header(index, delimiter, names)


def _line_with(columns: Collection[str], head: list[str], delimiters: str) -> Header:
    """The first line that names every column, with its delimiter. Lines above it are titles."""
    wanted = {column.casefold(): column for column in (*OPTIONAL_COLUMNS, *columns)}
    candidates = []
    for index, line in enumerate(head):
        for delimiter in delimiters:
            cells = _cells(line, delimiter)
            # A header in another case counts, unless the exact name is there too.
            names = [
                cell if wanted.get(cell.casefold()) in cells else wanted.get(cell.casefold(), cell) for cell in cells
            ]
            found = len(set(columns).intersection(names))
            rank = found, -index if found else 0, sum(map(bool, names)), -index
            candidates.append((rank, index, delimiter, names))
    _, index, delimiter, names = max(candidates, key=lambda candidate: candidate[0])
    for column in columns:
        if column not in names and any(line.startswith('{"') for line in head[1:]):
            raise ValueError("its first line is not JSON, but later lines are. Remove the first line")
        if column not in names:
            raise ValueError(f"its header has no column {column!r}{nearest(column, filter(None, names))}")
    return Header(index, delimiter, names)
