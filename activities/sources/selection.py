"""Checks a source's rows as they stream by, and keeps only those that the caller wants."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import JsonValue

from drillyard.activities.sources.formats import times
from drillyard.activities.sources.formats.rows import Numbered, Row, has_column
from drillyard.activities.sources.formats.tables import Table
from drillyard.spec.messages import nearest
from drillyard.spec.sources import Effect, JobSource, Source

MAX_ROWS = 5_000_000


@dataclass(frozen=True)
class Wanted:
    keeps: Callable[[Row], bool] = lambda _: True
    """It sees only rows that have the source's `job_id` column, though that may be None."""
    most: int | None = None
    """The reading ends once it has kept so many."""
    fingerprint: Callable[[Row], int] | None = None
    """What to remember of each other row, in 64 bits."""
    needs_a_key: bool = True
    """If rows exist and none has the `job_id` column, its name is wrong, unless no job has been sent yet."""


@dataclass
class Found:
    rows: list[Row] = field(default_factory=list)
    total: int = 0
    blank: int = 0
    """Rows that say nothing in the `job_id` column, or lack it."""
    fingerprints: "array[int]" = field(default_factory=lambda: array("q"))


class Selection:
    def __init__(self, section: str, source: Source, wanted: Wanted) -> None:
        self._source, self._wanted = source, wanted
        self._columns, self._dated = _columns(section, source)
        self._keyless, self._first_keyless = 0, ""
        self._found = Found()
        uncut = set(self._columns) - set(self._dated if section == "effects" else ())
        self.table = Table(source, self._columns, uncut)

    @property
    def kept(self) -> int:
        return len(self._found.rows)

    @property
    def is_full(self) -> bool:
        return self.kept == self._wanted.most

    def take(self, batch: Numbered) -> None:
        """Blocks."""
        found, wanted, key = self._found, self._wanted, next(iter(self._columns), None)
        for place, row in batch:
            found.total += 1
            if found.total > MAX_ROWS:
                raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows")
            if key is not None:
                if not has_column(row, key):
                    self._keyless += 1
                    self._first_keyless = self._first_keyless or _lacks(place, key, row)
                    row[key] = None
                found.blank += row[key] in (None, "")
            if wanted.keeps(row):
                found.rows.append(self._checked(place, row))
                if self.is_full:
                    return
            elif wanted.fingerprint:
                found.fingerprints.append(wanted.fingerprint(row))

    def result(self) -> Found:
        if self._keyless and self._keyless == self._found.total and self._wanted.needs_a_key:
            raise ValueError(self._first_keyless)
        return self._found

    def _checked(self, place: str, row: Row) -> Row:
        """A shared ledger may hold rows of any shape, so only a job's own must have every column."""
        for column in self._columns[1:]:
            if not has_column(row, column):
                if row[self._columns[0]] not in (None, ""):
                    raise ValueError(_lacks(place, column, row))
                row[column] = None
        for column in self._dated:
            try:
                row[column] = _time(row[column], self._source)
            except ValueError as error:
                raise ValueError(f"{place}, column {column!r}: {error}") from None
        return row


def _lacks(place: str, column: str, row: Row) -> str:
    return f"{place} has no column {column!r}{nearest(column, row)}"


def _columns(section: str, source: Source) -> tuple[list[str], list[str]]:
    """The columns that each row must have, and those of them that hold times."""
    if isinstance(source, Effect):
        dated = [source.at] if source.at else []
        return [source.job_id, *source.each, *dated], dated
    if not isinstance(source, JobSource):
        return [], []
    if section == "steps":
        return [source.job_id, "step", "started", "ended"], ["started", "ended"]
    return [source.job_id], []


def _time(value: JsonValue, source: Source) -> float | None:
    if value in (None, ""):
        return None
    time = times.seconds(value, source.dates)
    # A step's times are only subtracted, so any clock will do. An effect is placed among the run's own events.
    if isinstance(source, Effect) and not times.is_date(time):
        raise ValueError(
            f"{value!r} is not a date or a Unix time. If it is a spreadsheet's day number, export it as a date"
        )
    return time
