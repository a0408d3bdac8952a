"""Rows from CSV."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from drillyard.activities.sources.formats import guesses
from drillyard.activities.sources.formats.rows import IncompleteLastRow, Numbered, Row, ends_its_line

_HEADER_WITHIN = 50


def of_lines(
    lines: Iterator[str], columns: Sequence[str], key_columns: Collection[str], delimiter: str | None
) -> Numbered:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    last = ""

    def remembering_last(rest: Iterable[str]) -> Iterator[str]:
        nonlocal last
        for line in rest:
            last = line
            yield line

    try:
        above, delimiter, written = guesses.header(head, columns, delimiter)
    except csv.Error as error:
        raise ValueError(f"it {_not_csv(error)}") from None
    names = _distinct(written, {*columns, *guesses.OPTIONAL_COLUMNS} if columns else (), above + 1)
    body = remembering_last(itertools.chain(head[above + 1 :], lines))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    is_first = True
    try:
        for raw in reader:
            cells, place = [cell.strip() for cell in raw], f"line {above + 1 + reader.line_num}"
            # With no line end, the last cell may be incomplete: job-1 may be the start of job-17.
            if not ends_its_line(last) and any(cells) and (len(cells) < len(names) or names[-1] in key_columns):
                raise IncompleteLastRow
            if not any(cells) or cells == written:
                continue
            if any(cells[len(names) :]):
                advice = "" if columns else f"; if line {above + 1} is a title, remove it"
                raise ValueError(f"{place} has {len(cells)} cells, but the header has {len(names)}{advice}")
            row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            what = "totals" if guesses.is_total(cells) else "units" if is_first and guesses.is_units(cells) else ""
            if not (what and _can_skip(row, columns, key_columns, f"{place} looks like a row of {what}", is_first)):
                is_first = False
                yield place, row
    except csv.Error as error:
        if not ends_its_line(last) and "end of data" in str(error):
            raise IncompleteLastRow from None
        raise ValueError(f"line {above + 1 + reader.line_num} {_not_csv(error)}") from None


def _can_skip(row: Row, columns: Sequence[str], key_columns: Collection[str], looks: str, is_first: bool) -> bool:
    """The first of `columns` has a job's key or a request's time. If that is a number, the row may be a real one."""
    if not columns and not is_first:
        return True  # The invariant is broken either way.
    if columns and not any(map(str.isdigit, row.get(columns[0], ""))):
        return True
    if key_columns:
        return False  # It counts only if it has a job's key.
    raise ValueError(f"{looks}, but could be data: remove it, or write the rows as JSON Lines")


def _distinct(names: list[str], read: Collection[str], line: int) -> list[str]:
    """A second column of one name becomes `name (2)`, unless it is unclear which of the two should be read."""
    distinct: dict[str, int] = {}
    renamed = []
    for name in names:
        distinct[name] = count = distinct.get(name, 0) + 1
        if count > 1 and name in read:
            raise ValueError(f"line {line}: duplicate column {name!r}")
        renamed.append(f"{name} ({count})" if name and count > 1 else name)
    return renamed


def _not_csv(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"has a cell above the limit of {csv.field_size_limit() // 1024} KiB, or a quote that is never closed"
    return f"is not CSV: {error}"
