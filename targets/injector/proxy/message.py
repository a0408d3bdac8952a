"""What protocols and faults say to each other, so that neither knows the other."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from drillyard.spec.faults import Error
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.agents.model_call import ModelCall
from drillyard.targets.injector.agents.rpc_call import RpcCall

Way = Literal["request", "reply"]
MAX_BODY = 1 << 20
"""How much of one request is read, and the largest body that is rewritten or copied."""


class Peer(NamedTuple):
    """The client's end of a connection."""

    host: str
    port: int
    local_port: int


class Owner(Protocol):
    """A fault or trigger. What it holds back goes on once it is no longer active."""

    @property
    def active(self) -> bool: ...


class Pace(Owner, Protocol):
    """Has bytes delivered in pieces. Where several apply, the smallest piece and the longest wait are taken."""

    def piece(self, waiting: int) -> int:
        """How many of the waiting bytes may go next."""

    def reserve(self, way: Way, size: int) -> float:
        """In how many seconds a piece of this size may go."""


@dataclass(slots=True, eq=False)
class Wait:
    owner: Owner
    seconds: float = math.inf
    fatal: bool = False
    """When the wait is over, the connection is reset in place of a delivery."""


@dataclass(slots=True)
class Cut:
    left: int
    confirm: Callable[[], bool]
    """Asked once the bytes have run out."""


class OpenCall(Protocol):
    """The record of a call, which is amended as its fate becomes known."""

    @property
    def write(self) -> bool:
        """Whether it may be an effect."""

    def amend(self, **fields: object) -> None: ...


@dataclass(slots=True, eq=False)
class Message:
    """A request, a published or delivered message, or a turn of a connection whose protocol is unknown."""

    on: str
    """Names it in evidence: never a body, a query string or a literal."""
    raw: bytes = b""
    values: Mapping[str, Sequence[str]] | None = None
    """What it holds for each of its protocol's own match fields. A pattern must match one of the values."""
    headers: bytes = b""
    body: bytes = b""
    origin: bytes = b""
    """The message that it stems from, where that is the one that names the job."""
    write: bool = False
    only_reads: bool = False
    """It has the form of a write, and is known to change nothing, as a call to a model."""
    internal: bool = False
    """The protocol's own traffic, such as a PING. Only a fault on the whole link, or one that names it, hits it."""
    silent: bool = False
    """It never counts as a hit."""
    may_be_a_queues: bool = False
    """It may be a queue's own poll or bookkeeping, which is no job's."""
    commits: Sequence["Message"] | None = None
    """In a protocol with transactions: the statements that this one makes final."""
    memory: dict[object, object] | None = None
    """Where faults treat a connection as one unit: what they remember of it."""
    job: str | None = None
    """The job that sent it, where that is known other than from its content."""
    guessed: bool = False
    """`job` was merely the only one running."""
    call: OpenCall | None = None
    agent: ModelCall | RpcCall | None = None
    """What it is to an agent, if the link knows its API."""
    places: dict[object, int] = field(default_factory=dict)
    """For each fault that counts a job's calls: which of them this is."""
    picks: dict[object, bool] = field(default_factory=dict)
    counted: set[object] = field(default_factory=set)

    def header(self, name: bytes) -> bytes | None:
        return header(self.headers, name)


@dataclass(slots=True, eq=False)
class Passage:
    """One way of an exchange. The protocol fills in the first fields, and faults say in the rest what becomes of it."""

    message: Message
    way: Way
    cause: Message | None = None
    """The message that this one answers, where an answer is a message of its own."""
    body: bytes | None = None
    """Given if the protocol can put another in its place."""
    resend: Callable[[bytes], None] | None = None
    """Given if the protocol can deliver it again."""
    refusable: bool = False

    waits: list[Wait] = field(default_factory=list)
    aside: Owner | None = None
    """The fault that would let other messages overtake this one."""
    paces: Sequence[Pace] = ()
    cut: Cut | None = None
    lost: Owner | None = None
    reset_after: float = math.inf
    """How long the connection stays silent after it is lost."""
    refusal: Error | None = None
    edited: bool = False
    forged: tuple[Forged, Owner] | None = None
    """Given to the caller in place of the upstream's reply."""
    passed: list[Callable[[], None]] = field(default_factory=list)
    """Called once the receiver has it."""

    def answered(self) -> Sequence[Message]:
        """The messages whose senders would get no answer if this passage were lost."""
        message = self.message
        if message.commits is None:
            return (message,)
        # A write inside a transaction is not done until its commit, so that is the answer to lose.
        writes = [each for each in message.commits if each.write]
        return writes if message.write else [*writes, message]

    def report_passed(self) -> None:
        callbacks, self.passed = self.passed, []
        for callback in callbacks:
            callback()


def header(block: bytes, name: bytes) -> bytes | None:
    """The first value of a header, whose name is given in lower case."""
    start = block.lower().find(b"\r\n" + name + b":")
    if start < 0:
        return None
    start += len(name) + 3
    return block[start : block.find(b"\r\n", start)].strip()


def text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")
