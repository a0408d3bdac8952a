"""What a kind of source or probe implements."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar, Generic, TypeVar

from pydantic import JsonValue

from drillyard.activities.sources.formats.rows import Numbered, Row
from drillyard.activities.sources.formats.tables import Table
from drillyard.errors import Unavailable

_Settings = TypeVar("_Settings")


class OutOfReach(Unavailable):
    """The source may be described rightly, and be readable once the system is up."""


class NotCreatedYet(OutOfReach):
    """The source does not exist, as before a system has written its first row."""


@dataclass(frozen=True)
class Query:
    """One reading of a source, or one sample of a probe."""

    timeout: float
    """The reader cancels the reading after this many seconds. A client may pass it on to its server."""
    run_started: float
    folder: Path
    """Where the target's relative paths start."""
    read_on_injector: Callable[[IO[bytes]], Awaitable[None]]
    """Writes the source's bytes to a file. Only for a kind that runs on the injector's host."""
    warn: Callable[[str], None]
    """Passes a warning on to the run's result."""


@dataclass(frozen=True)
class RowsQuery(Query):
    table: Table
    matters: Callable[[Row], bool]
    """Whether a row is one that the reader keeps."""


class Client:
    """Reads every source or probe of one kind for one run, and keeps connections between readings.

    A reading that fails raises ValueError, OSError, `OutOfReach` or one of the errors below, and says why.
    """

    errors: ClassVar[tuple[type[Exception], ...]] = ()
    """What the kind's library raises for a bad request."""
    outages: ClassVar[tuple[type[Exception], ...]] = ()
    """What it raises for a server that cannot be reached."""

    async def aclose(self) -> None:
        """Closes the client's connections."""


class SourceClient(Client, ABC, Generic[_Settings]):
    @abstractmethod
    def batches(self, settings: _Settings, query: RowsQuery) -> AsyncGenerator[Numbered, None]:
        """The rows, a part at a time. Each part is consumed in a thread, so slow parsing belongs inside it."""

    def location(self, settings: _Settings) -> str:
        """What an error message shows after the source's name, if anything."""
        return ""


class ProbeClient(Client, ABC, Generic[_Settings]):
    @abstractmethod
    async def value(self, settings: _Settings, query: Query) -> JsonValue:
        """A number, or text that holds one."""
