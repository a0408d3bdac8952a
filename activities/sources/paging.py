"""Follows an `http` source from page to page. Whatever could lose or repeat a row is an error."""

from collections import deque
from contextlib import suppress
from typing import IO, Any

import httpx

from drillyard.activities.sources.client import RowsQuery
from drillyard.activities.sources.formats import guesses, tables
from drillyard.activities.sources.formats.long_json import LongDocument
from drillyard.activities.sources.formats.pages import refuse_one_page
from drillyard.activities.sources.formats.rows import Numbered, Row, has_column, of_json
from drillyard.spec.paths import pick, plain_start, select
from drillyard.spec.sources import Http, Pages
from drillyard.spec.templates import as_text

MAX_PAGES = 100_000
_OVERLAP = 1000
"""How many rows at the end of a page are looked for at the start of the next."""


class Pager:
    def __init__(self, settings: Http, query: RowsQuery) -> None:
        self._settings, self._query = settings, query
        self._first = self._url = httpx.URL(settings.url)
        self._next: httpx.URL | None = self._first
        self._seen: set[httpx.URL] = set()
        self._keys, self._is_plain = plain_start(settings.path)
        self._envelope: Any = None
        self._last_rows: list[Row] = []
        self._count = self._listed = 0
        self.number = 0

    def next_url(self) -> httpx.URL | None:
        """Call once the last page's rows are read."""
        if self._next is None:
            return None
        if self._next in self._seen:
            raise ValueError(f"page {self.number} leads back to a page that was already read: check `pages`")
        if self.number == MAX_PAGES:
            raise ValueError(f"it has more than the limit of {MAX_PAGES:,} pages")
        self._url, self._next = self._next, None
        self._seen.add(self._url)
        self.number += 1
        return self._url

    def rows_of(self, reply: httpx.Response, body: IO[bytes]) -> Numbered:
        is_paged = bool(self.number > 1 or self._settings.pages or "next" in reply.links)
        first, last, before = list[Row](), deque[Row](maxlen=_OVERLAP), self._count
        try:
            if self.number > 1 and not body.tell():
                raise ValueError("the reply is empty")
            for place, row in self._rows(body, reply.headers.get("content-type", ""), is_paged):
                self._count += 1
                if is_paged:
                    first += [row.copy()] * (len(first) < _OVERLAP)
                    last.append(row.copy())
                yield f"page {self.number}, {place}" if is_paged else place, row
            listed = max(self._count - before, self._unfiltered_rows())
            self._listed += listed
            if is_paged:
                self._refuse_overlap(first)
                self._last_rows = list(last)
                self._next = self._after(reply, listed)
            if self._next is None and not (self._settings.pages and self._settings.pages.more):
                refuse_one_page(self._envelope, self._listed, self._keys)
        except (ValueError, LookupError) as error:
            if not is_paged:
                raise
            raise ValueError(f"page {self.number}: {error}") from None

    def _rows(self, body: IO[bytes], content_type: str, is_paged: bool) -> Numbered:
        path, table, self._envelope = self._settings.path, self._query.table, None
        if path == "$" and not is_paged:
            yield from tables.read(body, table, content_type)
        elif path == "$":
            yield from self._of_page(list(tables.read_as_written(body, table, content_type)))
        elif not is_paged and (document := self._long_document(body)):
            yield from document.rows()
            self._envelope = document.envelope
        else:
            self._envelope = tables.whole_json(body, table.layout)
            found = select(self._envelope, path)
            if not self._is_plain:
                found = [[row for match in found for row in (match if isinstance(match, list) else [match])]]
            yield from of_json(found[0], path)

    def _long_document(self, body: IO[bytes]) -> LongDocument | None:
        keys = [key for key in self._keys if isinstance(key, str) and "." not in key]
        only_keys = self._is_plain and len(keys) == len(self._keys)
        return tables.long_document(body, self._query.table.layout, keys) if only_keys else None

    def _of_page(self, rows: list[tuple[str, Row]]) -> Numbered:
        columns = self._query.table.columns
        if len(rows) != 1 or rows[0][0] != "line 1" or (columns and has_column(rows[0][1], columns[0])):
            self._envelope = [row for _, row in rows]
            return iter(rows)
        self._envelope = rows[0][1]
        if (inside := guesses.rows_in_envelope(self._envelope, columns)) is None:
            raise ValueError("the reply has no list of rows that Drillyard can find: give its place in `path`")
        return of_json(inside, "line 1")

    def _refuse_overlap(self, first: list[Row]) -> None:
        """Pages that count from the newest row shift when one is added, and the repeat looks like a duplicate."""
        columns = self._query.table.columns
        for size in range(1, min(len(first), len(self._last_rows)) + 1):
            if first[0] == self._last_rows[-size] and first[:size] == self._last_rows[-size:]:
                repeated = [row.copy() for row in first[:size]]
                if columns and any(has_column(row, columns[0]) and self._query.matters(row) for row in repeated):
                    raise ValueError(
                        "it begins with the rows that the page before ended with, so they may be the same rows. "
                        "Page by a cursor or from the oldest row, and have each row carry its own id"
                    )

    def _after(self, reply: httpx.Response, rows: int) -> httpx.URL | None:
        pages = self._settings.pages
        if pages is None:
            return self._followed(reply.links["next"]["url"]) if "next" in reply.links else None
        more = pick(self._envelope, pages.more) if pages.more else None
        if pages.more and not isinstance(more, bool):
            raise ValueError(f"`while` must find true or false, but {pages.more} is {as_text(more)[:50]}")
        following = None if more is False else self._following(pages, rows > 0 or bool(more))
        if following is None and (more or "next" in reply.links):
            raise ValueError(f"it says that more pages follow, but has no value at {pages.next or pages.cursor}")
        return following

    def _following(self, pages: Pages, may_go_on: bool) -> httpx.URL | None:
        if path := pages.next or pages.cursor:
            value = None
            with suppress(LookupError):
                value = pick(self._envelope, path)
            if value is None or value is False or value == "":
                return None
            text = as_text(value)
            return self._first.copy_set_param(pages.param, text) if pages.param else self._followed(text)
        assert pages.param is not None
        if not may_go_on:
            return None
        return self._first.copy_set_param(pages.param, int(self._url.params.get(pages.param, "1")) + 1)

    def _unfiltered_rows(self) -> int:
        """A filter in the path leaves out rows that the server counts."""
        value = self._envelope
        for key in () if self._is_plain else self._keys:
            value = value[key]
        return len(value) if isinstance(value, list) and not self._is_plain else 0

    def _followed(self, address: str) -> httpx.URL:
        url, first = self._url.join(address), self._first
        if (url.scheme, url.host, url.port) != (first.scheme, first.host, first.port):
            raise ValueError(
                f"the next page is at {url.scheme}://{url.netloc.decode()}, "
                "and Drillyard sends a source's credentials only to the address in its `url`"
            )
        return url.copy_with(userinfo=first.userinfo)
