"""Rows from one JSON document that is too long to hold whole."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import ijson

from drillyard.activities.sources.formats.rows import IncompleteLastRow, Numbered, Row
from drillyard.spec.numbers import as_recorded

_Event = tuple[str, str, Any]


class _Unique(Row):
    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            raise ValueError(f"duplicate key {key!r}")
        super().__setitem__(key, value)


class LongDocument:
    def __init__(self, utf8: Any, keys: Sequence[str] | None) -> None:
        """`keys` lead to the list of rows. With None, it is the document or the one list directly inside it."""
        self._events: Iterator[_Event] = ijson.parse(utf8)
        self._place = None if keys is None else ".".join(keys)
        self._around = ijson.ObjectBuilder()
        self.count = 0

    @property
    def envelope(self) -> Any:
        """Once the rows are read: the document without them."""
        return self._around.value

    def rows(self) -> Numbered:
        lists = 0
        try:
            for place, event, value in self._events:
                self._around.event(event, value)
                if event == "start_array" and (place == self._place or (self._place is None and "." not in place)):
                    lists += 1
                    yield from self._of_list(place)
                    self._around.event("end_array", None)
        except ijson.JSONError as error:
            if "premature EOF" in str(error):
                raise IncompleteLastRow from None
            raise ValueError(f"it is not JSON after row {self.count:,}: {str(error).splitlines()[0]}") from None
        if lists != 1:
            raise ValueError(f"it has {lists} lists where one list of rows should be")

    def _of_list(self, place: str) -> Numbered:
        for item in ijson.items(self._until_the_end_of(place), f"{place}.item".lstrip("."), map_type=_Unique):
            self.count += 1
            yield f"row {self.count}", dict(item) if isinstance(item, dict) else {"value": item}

    def _until_the_end_of(self, place: str) -> Iterator[_Event]:
        for event in self._events:
            if event[1] == "end_array" and event[0] == place:
                return
            yield (event[0], event[1], as_recorded(str(event[2]))) if type(event[2]) is Decimal else event
