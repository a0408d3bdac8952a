"""What all the links of a target know together about a run's calls to models."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from drillyard.records.wire import Ticket
from drillyard.spec.caps import cap_reached
from drillyard.spec.spending import Price, Spent
from drillyard.targets.injector.agents import recordings
from drillyard.targets.injector.agents.providers.base import ToolCall
from drillyard.targets.injector.agents.recordings import Recording

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_REMEMBERED = 10_000
_LONGEST_REPLY = 32 << 10


def remember(memory: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Forgets the oldest entry when it is full."""
    memory[key] = value
    if len(memory) > _MOST_REMEMBERED:
        del memory[next(iter(memory))]


class Models:
    def __init__(self, prices: Mapping[str, Price] | None = None, recordings_in: Path | None = None) -> None:
        self.prices, self._recordings_in = prices or {}, recordings_in
        self.conversations: dict[str, tuple[int, list[ToolCall]]] = {}
        """For each reply that a later request may continue: its turn, and the tools that it asked for."""
        self.begin_run(None)

    def begin_run(self, ticket: Ticket | None) -> None:
        self._drill, self.spent = ticket.drill if ticket else None, Spent()
        self.resources: dict[bytes, None] = {}
        """The ids that upstreams gave to what this run's writes made."""
        self.last_replies: dict[str, str] = {}
        """By job: the text that it got from its latest call."""
        self.keeps_replies = ticket is not None and ticket.drill.spoils_replies
        self.recording: Recording | None = None
        if ticket and self._recordings_in:
            recordings.remove_old(self._recordings_in)
            if ticket.drill.exploring and (name := ticket.drill.exploring.recording):
                self.recording = Recording(self._recordings_in / name, ticket.job_prefix)

    @property
    def exploring(self) -> bool:
        return bool(self._drill and self._drill.exploring)

    @property
    def cap_reached(self) -> str:
        return cap_reached(self._drill, self.spent) if self._drill else ""

    def note_resources(self, ids: Iterable[str]) -> None:
        """A plain number may stand for an amount elsewhere in a request, so it is not taken for an id."""
        for word in ids if self.recording else ():
            if any(map(str.isalpha, word)) and any(map(str.isdigit, word)):
                remember(self.resources, word.encode(errors="replace"), None)

    def note_reply(self, job: str | None, text: str) -> None:
        if job and self.keeps_replies and len(text) <= _LONGEST_REPLY:
            remember(self.last_replies, job, text)
        elif job:
            self.last_replies.pop(job, None)
