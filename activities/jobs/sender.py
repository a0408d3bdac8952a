"""A job that is being sent, and what each kind of job implements."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, Literal, Self, TypeVar

import orjson
from pydantic import JsonValue

from drillyard.errors import Unavailable
from drillyard.records.evidence import Outcome
from drillyard.spec.jobs import States
from drillyard.spec.paths import pick
from drillyard.spec.templates import as_text

_Connection = TypeVar("_Connection")
LateAnswer = Literal["ok", "failed", "unfinished", "unknown"]


@dataclass(slots=True)
class Job:
    index: int
    due: float
    deadline: float
    variables: dict[str, JsonValue]
    sent: float = 0.0
    ended: float = 0.0
    outcome: Outcome = "unsent"
    accepted: bool = False
    error: str = ""
    values: dict[str, JsonValue] = field(default_factory=dict)
    answer: JsonValue = None
    """What it last printed or returned. It is never recorded."""

    def end(self, outcome: Outcome, error: str = "") -> None:
        self.outcome, self.error = outcome, error

    def capture(self, paths: Mapping[str, str], answer: JsonValue) -> bool:
        for name, path in paths.items():
            try:
                self.values[name] = self.variables[name] = pick(answer, path)
            except LookupError:
                self.end("unknown", f"the answer has no value at {path} to capture as {name}")
                return False
        return True

    def end_if_final(self, states: States, answer: JsonValue) -> bool:
        """Ends the job if the answer gives a final state."""
        self.answer = answer
        try:
            self.values["state"] = state = as_text(pick(answer, states.state))
        except LookupError:
            self.end("unknown", f"the answer has no value at {states.state}, where the job's state should be")
            return False
        if state in states.ok:
            self.end("ok")
        else:
            self.end("failed" if state in states.failed else "unknown", f"the job's state is {state}")
        return self.outcome != "unknown"

    @property
    def late_answer(self) -> LateAnswer:
        return self.outcome if self.outcome in ("ok", "failed") else "unfinished"

    def end_with_answer(self, capture: Mapping[str, str], states: States | None, answer: JsonValue) -> None:
        """Ends the job on an answer after which no other will come."""
        self.answer = answer
        if states:
            self.end_if_final(states, answer)
        else:
            self.end("ok")
        if self.outcome == "ok":
            self.capture(capture, answer)


def answer_or_text(answer: bytes) -> JsonValue:
    document = parse_answer(answer)
    return answer.decode(errors="replace") if document is None else document


def parse_answer(answer: bytes) -> JsonValue:
    """An answer that is not JSON has no fields."""
    with suppress(orjson.JSONDecodeError):
        document: JsonValue = orjson.loads(answer)
        return document
    return None


class Sender(ABC):
    grace = 0.0
    """How long after a job's deadline `send` is cancelled."""

    @abstractmethod
    async def send(self, job: Job) -> None:
        """Sends the job once, never retrying, and sets its outcome. It is cancelled at the job's deadline."""

    async def send_until_deadline(self, job: Job) -> None:
        """Always leaves the job with an outcome."""
        job.end("unknown")
        try:
            async with asyncio.timeout(job.deadline - job.sent + self.grace):
                await self.send(job)
        except TimeoutError:
            job.end("timeout", job.error)
        except Exception as error:
            # Whatever went wrong, the system may have got the job, and its effects must still be judged.
            job.end("unknown", f"{type(error).__name__}: {error}")

    async def ask_again(self, job: Job) -> LateAnswer:
        """How a job stands that the system accepted. This must not send it again."""
        return "unknown"

    async def aclose(self) -> None:  # noqa: B027
        """Closes the sender's connections."""


class ConnectedSender(Sender, Generic[_Connection]):
    """Sends over one connection, opened before the first job or, if the server is down then, by a later job."""

    def __init__(self) -> None:
        self._connection: _Connection | None = None
        self._connecting = asyncio.Lock()

    @abstractmethod
    async def _connect(self) -> _Connection:
        """Raises `Unavailable`."""

    @abstractmethod
    async def _send_over(self, connection: _Connection, job: Job) -> None: ...

    def _is_open(self, connection: _Connection) -> bool:
        return True

    async def connect_early(self) -> Self:
        with suppress(Unavailable, TimeoutError):
            self._connection = await asyncio.wait_for(self._connect(), 5)
        return self

    async def send(self, job: Job) -> None:
        try:
            async with self._connecting:
                if self._connection is None or not self._is_open(self._connection):
                    self._connection = await self._connect()
        except Unavailable as error:
            return job.end("failed", f"no connection: {error}")
        return await self._send_over(self._connection, job)
