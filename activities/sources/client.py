"""What a kind of source or probe implements."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from pydantic import JsonValue

from drillyard.activities.sources.formats.tables import Numbered
from drillyard.errors import Unavailable

_Settings = TypeVar("_Settings")


class NotCreatedYet(Unavailable):
    """The source does not exist, as before a system has written its first row."""


@dataclass(frozen=True)
class Query:
    """One reading of a source, or one sample of a probe."""

    timeout: float
    """The reader cancels the reading after this many seconds. A client may pass it on to its server."""
    run_started: float
    read_on_injector: Callable[[], Awaitable[bytes]]
    """Asks the injector for this source's bytes. Only for a kind that runs on the injector's host."""


@dataclass(frozen=True)
class RowsQuery(Query):
    max_rows: int
    """The reader rejects a longer result, so a client need not fetch more than one row beyond this."""
    columns: Collection[str]
    """The columns that every row must have."""
    key_columns: Collection[str]
    """Those of `columns` that would give a wrong verdict if their value were cut short."""


class Client:
    """Reads every source or probe of one kind for one run, and keeps connections between readings.

    A reading that fails raises ValueError, OSError or one of `errors`, with a message that says why.
    """

    errors: ClassVar[tuple[type[Exception], ...]] = ()
    """What the kind's library raises for an unreachable server or a bad request."""

    async def aclose(self) -> None:
        """Closes the client's connections."""


class SourceClient(Client, ABC, Generic[_Settings]):
    @abstractmethod
    async def rows(self, settings: _Settings, query: RowsQuery) -> Numbered:
        """Fetches the data. The iterator is consumed in a thread, so slow parsing belongs inside it."""

    def location(self, settings: _Settings) -> str:
        """What an error message shows after the source's name, if anything."""
        return ""


class ProbeClient(Client, ABC, Generic[_Settings]):
    @abstractmethod
    async def value(self, settings: _Settings, query: Query) -> JsonValue:
        """A number, or text that holds one."""
