"""Rows from JSON Lines, JSON or CSV, read as a stream. What cannot be read raises ValueError, with its line."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, BinaryIO

from drillyard.activities.sources.formats.pages import refuse_one_page
from drillyard.spec.messages import nearest

Row = dict[str, Any]
Numbered = Iterator[tuple[str, Row]]
"""Each row with its position, such as `line 7`."""

MAX_DOCUMENT = 256 * 2**20
"""Characters of one line, or of a JSON document that spans lines. Either is held in memory."""
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_OPTIONAL_COLUMNS = ("tenant", "status")


class IncompleteLastRow(ValueError):
    """The text ends in the middle of a row. Every earlier row has been yielded."""

    def __init__(self) -> None:
        super().__init__("its last line is incomplete, or is not followed by a line break")


def is_csv_name(file_name: str) -> bool:
    return file_name.lower().endswith((".csv", ".tsv"))


def read(
    file: BinaryIO, columns: Collection[str], *, is_csv: bool = False, key_columns: Collection[str] = ()
) -> Numbered:
    """`columns` find a CSV header. With none, and no `is_csv`, each line of plain text is a row.

    A file may be read in the middle of a write, and `key_columns` are the columns that would mislead if cut short.
    """
    lines = _lines(file)
    head: list[str] = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        return
    everything = itertools.chain(head, lines)
    if _begins_json(head[-1].lstrip()) and not is_csv:
        yield from _json_lines(everything) if _is_complete_json(head[-1]) else _json_document(everything)
    elif columns or is_csv:
        yield from _csv(everything, columns, key_columns)
    else:
        yield from ((f"line {n}", {"line": line.strip()}) for n, line in enumerate(everything, 1) if line.strip())


def require(rows: Numbered, columns: Collection[str]) -> Numbered:
    """A column may be a dotted path into a row, which then gains it as a key."""
    for place, row in rows:
        for column in columns:
            if column not in row:
                value: Any = row
                for step in column.split("."):
                    if not isinstance(value, dict) or step not in value:
                        raise ValueError(f"{place} has no column {column!r}{nearest(column, row)}")
                    value = value[step]
                row[column] = value
        yield place, row


def unwrap(rows: Numbered, columns: Collection[str]) -> Numbered:
    """Opens an envelope such as {"charges": [...]}: an object with none of the columns, and one list of objects.

    Where no columns are known, any other key could make it a row, so the list must stand alone.
    """
    for place, row in rows:
        named = any(column in row or column.partition(".")[0] in row for column in columns)
        if not named and (columns or len(row) == 1):
            lists = [item for item in row.values() if isinstance(item, list)]
            if len(lists) == 1 and place == "line 1" and all(isinstance(item, dict) for item in lists[0]):
                refuse_one_page(row, len(lists[0]))
                yield from of_json(lists[0], place)
                continue
        yield place, row


def of_json(value: object, place: str) -> Numbered:
    """An object is a row and a list holds rows. Any other item is a row with the one column `value`."""
    if isinstance(value, dict):
        yield place, value
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield f"row {number}", item if isinstance(item, dict) else {"value": item}
    else:
        raise ValueError(f"{place} is neither a JSON object nor a list")


def _lines(file: BinaryIO) -> Iterator[str]:
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    with io.TextIOWrapper(file, encoding, newline="") as text:
        try:
            while line := text.readline(MAX_DOCUMENT):
                if len(line) == MAX_DOCUMENT:
                    raise ValueError(f"a line is longer than the limit of {MAX_DOCUMENT // 2**20} MiB")
                yield line
        except UnicodeDecodeError as error:
            if error.reason in ("unexpected end of data", "truncated data"):
                raise IncompleteLastRow from None
            raise ValueError("it is neither UTF-8 nor UTF-16 text: save it as UTF-8") from None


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
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=str)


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


def _begins_json(line: str) -> bool:
    """A log's line may begin with a bracket too, as in `[ERROR] ...`."""
    return bool(re.match(r'\{|\[\s*($|[{["])', line)) or (line.startswith("[") and _is_complete_json(line))


def _is_complete_json(line: str) -> bool:
    try:
        parse_json(line)
    except ValueError as error:
        return not isinstance(error, json.JSONDecodeError)
    return True


def _ended(line: str) -> bool:
    return line.endswith(("\n", "\r"))


def _json_lines(lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except json.JSONDecodeError as error:
            if not _ended(line):
                raise IncompleteLastRow from None
            raise ValueError(f"line {number} is not JSON: {error.msg}") from None
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        yield from of_json(value, f"line {number}")


def _json_document(lines: Iterable[str]) -> Numbered:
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


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _first_line(head: list[str]) -> tuple[int, str, list[str]]:
    """With no column to look for, a title cannot be told from a header, and a guess could drop a row."""
    filled = [index for index, line in enumerate(head) if line.strip(f' \r\n"{_SEPARATORS}') and line[:4] != "sep="]
    lines = [head[index] for index in filled[:2]]
    separator = max(_SEPARATORS, key=lambda each: [len(_cells(line, each)) for line in lines])
    index = filled[0] if filled else 0
    names = _cells(head[index], separator)
    # A spreadsheet pads a title with empty cells.
    while len(names) > 1 and not names[-1]:
        names.pop()
    return index, separator, names


def _header(head: list[str], columns: Collection[str]) -> tuple[int, str, list[str]]:
    """The first line that names every column, with its separator. Lines above it are titles."""
    wanted = {column.casefold(): column for column in (*_OPTIONAL_COLUMNS, *columns)}
    candidates = []
    for index, line in enumerate(head):
        for separator in _SEPARATORS:
            cells = _cells(line, separator)
            # A header in another case counts, unless the exact name is there too.
            names = [
                cell if wanted.get(cell.casefold()) in cells else wanted.get(cell.casefold(), cell) for cell in cells
            ]
            found = len(set(columns).intersection(names))
            rank = found, -index if found else 0, sum(map(bool, names)), -index
            candidates.append((rank, index, separator, names))
    _, index, separator, names = max(candidates, key=lambda candidate: candidate[0])
    for column in columns:
        if column not in names and any(line.startswith('{"') for line in head[1:]):
            raise ValueError("its first line is not JSON, but later lines are. Remove the first line")
        if column not in names:
            raise ValueError(f"its header has no column {column!r}{nearest(column, filter(None, names))}")
    return index, separator, names


def _not_csv(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"has a cell above the limit of {csv.field_size_limit() // 1024} KiB, or a quote that is never closed"
    return f"is not CSV: {error}"


def _csv(lines: Iterator[str], columns: Collection[str], key_columns: Collection[str]) -> Numbered:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    last = ""

    def remembering_last(rest: Iterable[str]) -> Iterator[str]:
        nonlocal last
        for line in rest:
            last = line
            yield line

    try:
        above, separator, names = _header(head, columns) if columns else _first_line(head)
    except csv.Error as error:
        raise ValueError(f"it {_not_csv(error)}") from None
    if twice := [name for position, name in enumerate(names) if name and name in names[:position]]:
        raise ValueError(f"line {above + 1}: duplicate column {twice[0]!r}")
    body = remembering_last(itertools.chain(head[above + 1 :], lines))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells, place = [cell.strip() for cell in raw], f"line {above + 1 + reader.line_num}"
            # With no line end, the last cell may be incomplete: job-1 may be the start of job-17.
            if not _ended(last) and any(cells) and (len(cells) < len(names) or names[-1] in key_columns):
                raise IncompleteLastRow
            if not any(cells) or cells == names:
                continue
            if any(cells[len(names) :]):
                advice = "" if columns else f"; if line {above + 1} is a title, remove it"
                raise ValueError(f"{place} has {len(cells)} cells, but the header has {len(names)}{advice}")
            yield place, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        if not _ended(last) and "end of data" in str(error):
            raise IncompleteLastRow from None
        raise ValueError(f"line {above + 1 + reader.line_num} {_not_csv(error)}") from None
