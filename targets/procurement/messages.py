"""What agents hand to each other, and the ways in which a piece of work can fail."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self


class Failure(Exception):
    pass


class Transient(Failure):
    """Another try may succeed. The work may or may not have been done."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Refused(Failure):
    """The work was not done, and another try would fare the same."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Order:
    ref: str
    items: list[str]
    need_in_days: int


@dataclass(frozen=True)
class Quote:
    supplier: str
    prices: dict[str, int]
    lead_days: int
    valid_until: float


@dataclass(frozen=True)
class Approval:
    id: str
    expires: float


@dataclass(frozen=True)
class Task:
    """An order with all that is known of it so far. It travels down the chain, and back as the answer."""

    order: Order
    deadline: float
    id: str = ""
    """Names one copy of a request, so that it can be cancelled."""
    step: str = ""
    reply_to: str = ""
    repeated: bool = False
    """Another copy has been, or is being, worked on."""
    lines: list[str] = field(default_factory=list)
    suppliers: list[str] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)
    """Those gathered; after pricing, the chosen one."""
    requote: bool = False
    approval: Approval | None = None
    rounds: int = 0
    """How often the purchaser has handed it back."""
    amount: int = 0
    state: str = ""
    error: str = ""
    retryable: bool = False

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            fields = json.loads(data)
            fields["order"] = Order(**fields["order"])
            fields["quotes"] = [Quote(**quote) for quote in fields["quotes"]]
            fields["approval"] = fields["approval"] and Approval(**fields["approval"])
            return cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"not a task: {error!r}") from error


def read_field(reply: dict[str, Any], name: str, default: Any, *, strict: bool) -> Any:
    """A field of a tool's reply, which should be of the type of `default`."""
    if isinstance(reply.get(name), type(default)):
        return reply[name]
    if strict:
        raise Refused(f"the reply has no {type(default).__name__} named {name}")
    return default
