"""What every format gives: rows, each with its place."""

from collections.abc import Iterator
from typing import Any

from drillyard.spec.paths import checked, pick

Row = dict[str, Any]
Numbered = Iterator[tuple[str, Row]]
"""Each row with its position, such as `line 7`."""

MAX_DOCUMENT = 256 * 2**20
"""Characters of one line, or of a JSON document that spans lines."""


class IncompleteLastRow(ValueError):
    """The text ends in the middle of a row. Every earlier row has been yielded."""

    def __init__(self) -> None:
        super().__init__("its last line is incomplete, or is not followed by a line break")


def of_json(value: object, place: str) -> Numbered:
    """An object is a row and a list holds rows. Any other item is a row with the one column `value`."""
    if isinstance(value, dict):
        yield place, value
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield f"row {number}", item if isinstance(item, dict) else {"value": item}
    else:
        raise ValueError(f"{place} is neither a JSON object nor a list")


def has_column(row: Row, column: str) -> bool:
    """A column may be a dotted path or a JSON path into the row, which then gains it as a key."""
    if column not in row:
        try:
            row[column] = pick(row, checked(column)) if column.startswith(("$.", "$[")) else _nested(row, column)
        except LookupError:
            return False
    return True


def _nested(value: Any, column: str) -> Any:
    """A key may have dots of its own, as in {"attributes": {"order.sku": "tea"}}."""
    if isinstance(value, dict):
        if column in value:
            return value[column]
        for dot in (index for index, character in enumerate(column) if character == "."):
            if column[:dot] in value:
                try:
                    return _nested(value[column[:dot]], column[dot + 1 :])
                except LookupError:
                    continue
    raise LookupError(column)


def ends_its_line(line: str) -> bool:
    return line.endswith(("\n", "\r"))
