"""Reads the sources and probes of one run's target, whatever their kind."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from drillyard.activities.sources.client import Client, OutOfReach, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats.rows import IncompleteLastRow
from drillyard.activities.sources.kinds import PROBES, SOURCES
from drillyard.activities.sources.selection import Found, Selection, Wanted
from drillyard.errors import DrillyardError, Unavailable
from drillyard.spec.registry import Registered
from drillyard.spec.sources import Source
from drillyard.spec.templates import as_text

ReadOnInjector = Callable[[str, str, IO[bytes]], Awaitable[None]]
"""Writes the bytes of the source with this section and name to a file."""
_Client = TypeVar("_Client", bound=Client)

ROWS_TIMEOUT = 60.0
PROBE_TIMEOUT = 5.0
_REREADS = 5
_MOST_WARNINGS = 20
_EVERY_ROW = Wanted()


class Reader:
    """Every failure to read is raised as `Unavailable`, with secrets masked."""

    def __init__(
        self,
        registered: Registered,
        read_on_injector: ReadOnInjector,
        run_started: float,
        timeout: float = ROWS_TIMEOUT,
    ) -> None:
        self._timeout = timeout
        self._registered = registered
        self._read_on_injector = read_on_injector
        self._run_started = run_started
        self._clients: dict[type[Client], Client] = {}
        self._warnings: dict[str, bool] = {}

    async def read(self, section: str, name: str, wanted: Wanted = _EVERY_ROW) -> Found:
        """For dispositions and steps, `name` is the section's name. Secrets in the rows are not masked."""
        declared = getattr(self._registered.live, section)
        source: Source = declared[name] if isinstance(declared, dict) else declared
        client = self._client(SOURCES[source.kind])
        label = section if name == section else f"{section}.{name}"
        if location := client.location(source.settings):
            label += f" ({location})"
        basics = self._query(section, name, label, self._timeout)
        async with self._reading(label, client, basics):
            for _ in range(_REREADS):
                selection = Selection(section, source, wanted)
                query = RowsQuery(**vars(basics), table=selection.table, matters=wanted.keeps)
                try:
                    await _stream(client, source.settings, query, selection)
                except IncompleteLastRow:
                    # One complete row of an invariant is a violation, even if the next row is still being written.
                    if not (selection.kept and section == "invariants"):
                        await asyncio.sleep(0.1)
                        continue
                return selection.result()
            raise IncompleteLastRow

    async def probe(self, name: str) -> float:
        probe, label = self._registered.live.probes[name], f"probe {name}"
        client, query = self._client(PROBES[probe.kind]), self._query("probes", name, label, PROBE_TIMEOUT)
        async with self._reading(label, client, query):
            value = await client.value(probe.settings, query)
            try:
                number = float(value if isinstance(value, int | float) else as_text(value))
            except ValueError:
                number = math.nan
            if not math.isfinite(number):
                raise ValueError(f"it returned {'null' if value is None else repr(value)}, which is not a number")
            return number

    def new_warnings(self) -> list[str]:
        """What the sources and probes have warned of since the last call. No warning comes twice."""
        new = [text for text, given in self._warnings.items() if not given]
        self._warnings |= dict.fromkeys(new, True)
        return new

    async def aclose(self) -> None:
        for client in list(self._clients.values()):
            await client.aclose()

    def _client(self, client_type: type[_Client]) -> _Client:
        if client_type not in self._clients:
            self._clients[client_type] = client_type()
        return cast(_Client, self._clients[client_type])

    def _query(self, section: str, name: str, label: str, timeout: float) -> Query:
        def warn(text: str) -> None:
            if len(self._warnings) < _MOST_WARNINGS:
                self._warnings.setdefault(self._masked(f"{label}: {text}"), False)

        folder = Path(self._registered.live.folder or "")
        return Query(timeout, self._run_started, folder, partial(self._read_on_injector, section, name), warn)

    @asynccontextmanager
    async def _reading(self, label: str, client: Client, query: Query) -> AsyncIterator[None]:
        outages: tuple[type[Exception], ...] = (OSError, DrillyardError, *client.outages)
        mistakes: tuple[type[Exception], ...] = (ValueError, LookupError, OverflowError, *client.errors)
        try:
            async with asyncio.timeout(query.timeout):
                yield
        except TimeoutError:
            text = self._masked(f"{label} cannot be read: there was no answer within {query.timeout:g}s")
            raise OutOfReach(text) from None
        except outages + mistakes as error:
            text = self._masked(f"{label} cannot be read: {str(error) or type(error).__name__}")
            if isinstance(error, OutOfReach):
                raise type(error)(text) from None
            raise (OutOfReach if isinstance(error, outages) else Unavailable)(text) from None

    def _masked(self, text: str) -> str:
        # Masked before it is cut, or the start of a secret could survive.
        return self._registered.scrub(text)[:500]


async def _stream(client: SourceClient[Any], settings: Any, query: RowsQuery, selection: Selection) -> None:
    async with aclosing(client.batches(settings, query)) as batches:
        async for batch in batches:
            await asyncio.to_thread(selection.take, batch)
            if selection.is_full:
                return
