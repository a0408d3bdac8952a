"""Which of a source's rows belong to this run, and what is recorded of them."""

import re

from pydantic import JsonValue

from drillyard.activities.runtime.run import Run
from drillyard.activities.sources.formats.rows import Row
from drillyard.records.evidence import JOB_COLUMN, Section
from drillyard.spec.sources import Effect, JobSource
from drillyard.spec.templates import as_text

_ROWS_SAMPLED = 100

Columns = dict[str, list[JsonValue]]


class Ours:
    """It knows the keys of the jobs that the run's history had when it was made."""

    def __init__(self, run: Run, source: JobSource) -> None:
        self.source = source
        self._scrub, self._prefix = run.scrub_judged, run.opened.job_prefix
        self._keys = run.history.join_keys(source)
        # Systems change an id's case and separators, and put it inside longer texts.
        self._id = re.compile(
            rf"{re.escape(self._prefix)}(?:[-_. ]|%2D)(\d{{1,9}})(?:[-_. ]|%2D)(\d{{1,9}})", re.IGNORECASE
        )

    def has(self, row: Row) -> bool:
        return self._key_of(row) is not None or (isinstance(self.source, Effect) and self._job_in(row) is not None)

    def fingerprint(self, row: Row) -> int:
        return hash(self._scrub(as_text(row[self.source.job_id])))

    def fingerprints(self) -> set[int]:
        """Of the rows that have one of the jobs' keys."""
        return set(map(hash, self._keys))

    def columns(self, section: Section, rows: list[Row]) -> tuple[Columns, bool]:
        """`rows` are those that it `has`. Also says whether the rows that have a job's key hold its id too."""
        source, keys = self.source, list(map(self._key_of, rows))
        columns: Columns = {"key": [*keys]}
        if None in keys:
            columns[JOB_COLUMN] = [
                self._job_in(row) if key is None else None for key, row in zip(keys, rows, strict=True)
            ]
        sample = [row for key, row in zip(keys[:_ROWS_SAMPLED], rows, strict=False) if key]
        if isinstance(source, Effect):
            texts, times = list(source.each), {"at": source.at} if source.at else {}
        elif section == "steps":
            texts, times = ["step"], {"started": "started", "ended": "ended"}
        else:
            assert section == "dispositions", section
            texts, times = ["status"], {}
        for name in texts:
            columns[name] = [self._scrub(as_text(row.get(name, ""))) for row in rows]
        for name, column in times.items():
            columns[name] = [row.get(column) for row in rows]
        return columns, bool(sample) and all(map(self._job_in, sample))

    def _key_of(self, row: Row) -> str | None:
        # A job's id is recorded as it is, even where a secret happens to occur in it. Other keys are recorded masked.
        if (key := as_text(row[self.source.job_id])) in self._keys or (key := self._scrub(key)) in self._keys:
            return key
        return None

    def _job_in(self, row: Row) -> str | None:
        """The one job whose id stands anywhere in the row. A row that names several, such as a batch, is nobody's."""
        # The plain search is many times quicker, and most rows of a shared ledger end there.
        found = set(self._id.findall(text)) if self._prefix.lower() in (text := str(row)).lower() else set()
        return "-".join([self._prefix, *found.pop()]) if len(found) == 1 else None
