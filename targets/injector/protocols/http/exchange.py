"""What a link remembers of a request and its reply while they pass."""

from dataclasses import dataclass, field

from drillyard.targets.injector.agents.events import Events
from drillyard.targets.injector.agents.model_call import LONGEST_BODY, ModelCall
from drillyard.targets.injector.protocols.http.framing import Body
from drillyard.targets.injector.protocols.http.writes import Write
from drillyard.targets.injector.proxy.message import MAX_BODY, Passage
from drillyard.targets.injector.proxy.outlet import Outlet


@dataclass(slots=True)
class Exchange:
    method: bytes = b""
    target: bytes = b""
    started: float = 0.0
    status: int = 0
    host: bytes | None = None
    """As the client named the link, if the upstream was told otherwise."""
    passage: Passage | None = None
    """The request's, once it has been read."""
    continued: bool = False
    """The link has said `100 Continue` itself."""
    refused: bool = False
    """The link answers in the upstream's place."""
    closing: bool = False
    write: Write | None = None
    """Set if its answer is to be recorded."""


@dataclass(slots=True)
class Transit:
    """A request or reply on its way through."""

    exchange: Exchange
    head: bytes
    body: Body
    payload: list[bytes] | None
    """Collected until the faults have had their say."""
    holding: bool
    """Nothing of it has been sent, so that they may yet change or refuse it."""
    unsent: list[bytes] = field(default_factory=list)
    size: int = 0
    passage: Passage | None = None
    discarded: bool = False
    of_a_model: bool = False
    """It may be larger, is read to its end, and stays held when the faults are gone."""
    measured_only: ModelCall | None = None
    """Set once no fault can act on the rest of it."""
    passed_unread: bytes = b""
    latest: bytes = b""
    """The payload that the last `take` found, if that is read."""
    events: Events | None = None
    """Set if it is passed on one event at a time, and not as its bytes come."""
    awaits_answer: bool = False
    """Its events have not yet held the answer to its JSON-RPC request."""

    def take(self, data: bytes, at: int) -> int:
        found: list[bytes] | None = [] if self.payload is not None or self.of_a_model or self.events else None
        end = self.body.take(data, at, found)
        self.latest = b"".join(found) if found else b""
        if self.payload is not None:
            self.payload.append(self.latest)
        if not self.events:
            self.unsent.append(data[at:end])
        self.size += end - at
        return end

    def collected(self) -> bool:
        return self.payload is not None and (
            self.body.done or self.size > (LONGEST_BODY if self.of_a_model else MAX_BODY)
        )

    def forward(self, outlet: Outlet) -> None:
        data, self.unsent, self.holding = b"".join(self.unsent), [], False
        if data and not self.discarded:
            outlet.send(data, self.passage) if self.passage else outlet.write(data)
