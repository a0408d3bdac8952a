"""The rows of a trace file that become jobs: its entry spans, the spans of one name, or all its ordinary rows."""

from array import array
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np

from drillyard.activities.sources.formats import span_exports, tables
from drillyard.activities.sources.formats.rows import Numbered, Row, has_column
from drillyard.activities.sources.formats.span import Span
from drillyard.spec.messages import nearest
from drillyard.spec.sources import Trace
from drillyard.spec.templates import as_text

_NAMES_SUGGESTED = 1000


class TraceRows:
    def __init__(self, path: Path, trace: Trace, columns: Sequence[str]) -> None:
        self._path, self._trace = path, trace
        self._columns = [*columns, "name"] if trace.span else columns

    def __iter__(self) -> Numbered:
        for place, row in self._chosen():
            for column in self._columns:
                if not has_column(row, column):
                    raise ValueError(f"{place} has no column {column!r}{nearest(column, row)}")
            yield place, row

    def _chosen(self) -> Numbered:
        names: dict[str, None] = {}
        pattern, found = self._trace.span, False
        for place, item in self._items():
            if isinstance(item, dict) and not (pattern and "name" in item):
                yield place, item
                continue
            name = as_text(item["name"]) if isinstance(item, dict) else item.name
            if len(names) < _NAMES_SUGGESTED:
                names[name] = None
            if fnmatchcase(name, pattern) if pattern else isinstance(item, Span) and self._is_entry(item):
                found = True
                if isinstance(item, Span):
                    place, item = (
                        f"span {item.id} ({place})",
                        {"name": name, **item.attributes, self._trace.at: item.start},
                    )
                yield place, item
        if names and not found:
            if pattern:
                raise ValueError(f"it has no span named {pattern}{nearest(pattern, names)}")
            raise ValueError("it has no spans at which a request came in: choose the spans to replay with `span`")

    def _items(self) -> Iterator[tuple[str, Row | Span]]:
        with self._path.open("rb") as file:
            for place, row in tables.read_as_written(file, tables.Table(self._trace, self._columns), self._path.name):
                if (spans := self._spans_in(place, row)) is not None:
                    yield from ((place, span) for span in spans)
                    continue
                for inner_place, inner in tables.unwrap(iter([(place, row)]), self._columns):
                    spans = None if inner is row else self._spans_in(inner_place, inner)
                    yield from ((inner_place, item) for item in ([inner] if spans is None else spans))

    def _spans_in(self, place: str, row: Row) -> list[Span] | None:
        try:
            return span_exports.spans_in(row, self._trace.at)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{place} has a span that cannot be read: {type(error).__name__}: {error}") from None

    def _spans(self) -> Iterator[Span]:
        return (item for _, item in self._items() if isinstance(item, Span))

    def _is_entry(self, span: Span) -> bool:
        """Its parent may be in the caller's own records. Or the file was cut, and it is only a step of a request."""
        # Both are worked out at the first span, since a pause in the middle of a replay would make the load late.
        ids, inner_names = self._ids, self._inner_names
        if span.is_root or _has(ids, span.trace, span.parent):
            return span.is_root
        return span.receives or not (span.sends or span.name in inner_names)

    @cached_property
    def _ids(self) -> np.ndarray:
        return np.sort(array("q", (hash((span.trace, span.id)) for span in self._spans())))

    @cached_property
    def _inner_names(self) -> set[str]:
        """Of spans that have their parent in the file, and that are never a root."""
        roots, inner = set[str](), set[str]()
        for span in self._spans():
            if span.is_root or _has(self._ids, span.trace, span.parent):
                (roots if span.is_root else inner).add(span.name)
        return inner - roots


def _has(ids: np.ndarray, trace: str, span_id: str) -> bool:
    place = ids.searchsorted(wanted := hash((trace, span_id)))
    return bool(place < len(ids) and ids[place] == wanted)
