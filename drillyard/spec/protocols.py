"""What a link of each protocol can see and do. The code that reads each is in `targets/injector/protocols/`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from drillyard.spec.model import Location, Model

Direction = Literal["request", "reply", "both"]

Outcome = Literal[
    "delay", "hold", "pace", "cut", "refuse", "lose", "copy", "reorder", "edit", "fail_model", "fail_tool"
]
"""What a link can do to traffic. A fault asks for an outcome, and the protocol carries it out."""


@dataclass(frozen=True)
class Support:
    """How a protocol carries out one outcome."""

    direction: Direction
    """For a fault that gives none."""
    only: bool = False
    """No other direction is possible."""
    fields: tuple[str, ...] = ()
    """The fault's settings that have a meaning on this protocol, and not on every one."""
    codes: tuple[str, ...] = ()
    """What an error's `code` may be. The first is the default."""
    needs_an_answer: bool = False
    """It cannot be done to a message that nothing answers."""


@dataclass(frozen=True)
class MatchField:
    """A field of `match` that belongs to one protocol."""

    ignore_case: bool = False
    to_glob: Callable[[str], str] = str
    """Turns the protocol's own way of writing a pattern into a glob."""
    names_a_write: bool = False
    """A trigger that uses this field fires whether or not the link takes the message for a write."""
    internal_prefixes: tuple[str, ...] = ()
    """A pattern that starts with one of these also selects the protocol's internal messages."""
    ack_prefixes: tuple[str, ...] = ()
    """A pattern that starts with one of these selects acknowledgements, the replies that a client sends."""
    shown_as: str = "{}"
    """How a pattern of this field stands in the name of a call."""


BYTE_OUTCOMES: Mapping[Outcome, Support] = {
    "delay": Support("reply"),
    "hold": Support("both"),
    "pace": Support("both"),
    "cut": Support("both"),
}
"""These need no knowledge of the protocol, so they also work on a connection that a link cannot read."""
WAITING_OUTCOMES: tuple[Outcome, ...] = ("delay", "hold", "lose")
"""These keep a caller waiting."""


@dataclass(frozen=True)
class Protocol:
    outcomes: Mapping[Outcome, Support]
    reads_messages: bool = True
    own_match_fields: Mapping[str, MatchField] = field(default_factory=dict)
    has_headers: bool = False
    has_transactions: bool = False
    tls_scheme: Literal["https://", "tls://"] | None = None
    """How an upstream that speaks TLS is written, if a link can read such traffic."""
    alpn: tuple[str, ...] = ()
    """What it is called in a TLS handshake."""
    asks_for_tls: bool = False
    """A connection begins in the clear, and the client then asks for TLS."""
    counts_requests: bool = False
    """A request may never get a reply, and still has its place among its job's calls."""
    redelivers: bool = False
    """Its server may deliver a message twice, so receivers must expect that."""
    upstream_is_a_program: bool = False
    """Its client starts the server, so a link has a name for it and no address."""
    usually_external: bool = False
    """Its upstream is often outside the system, where a repeated write does the most harm."""

    @property
    def match_fields(self) -> tuple[str, ...]:
        if not self.reads_messages:
            return ()
        return (*self.own_match_fields, *["header"] * self.has_headers, "body", "jobs")


_RPC_FIELDS = {"rpc": MatchField(names_a_write=True), "tool": MatchField(names_a_write=True, shown_as="tool {}")}
_MODEL_FIELDS = {
    "model": MatchField(names_a_write=True),
    "turn": MatchField(names_a_write=True, shown_as="turn {}"),
    "after_tool": MatchField(names_a_write=True, shown_as="after {}"),
}

_LOSE_AND_RESET = Support("reply", only=True, fields=("reset_after",))
_COMMAND = MatchField(ignore_case=True, names_a_write=True, internal_prefixes=("PING", "ping"))
_GRPC_CODES = (
    *("UNAVAILABLE", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "DATA_LOSS", "UNAUTHENTICATED"),
)
_REDIS_CODES = ("LOADING", "OOM", "READONLY", "BUSY", "MASTERDOWN")
_KAFKA_CODES = (
    *("REQUEST_TIMED_OUT", "NOT_ENOUGH_REPLICAS", "NOT_LEADER_OR_FOLLOWER", "MESSAGE_TOO_LARGE"),
    *("TOPIC_AUTHORIZATION_FAILED", "COORDINATOR_NOT_AVAILABLE", "REBALANCE_IN_PROGRESS"),
)

PROTOCOLS: Mapping[str, Protocol] = {
    "tcp": Protocol(BYTE_OUTCOMES, reads_messages=False),
    "http": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("status", "retry_after", "moment", "body", "headers")),
            "lose": _LOSE_AND_RESET,
            "copy": Support("request", only=True),
            "reorder": Support("request", only=True),
            "edit": Support("reply"),
            "fail_model": Support("reply", only=True),
            "fail_tool": Support("reply", only=True),
        },
        own_match_fields={
            "method": MatchField(ignore_case=True, names_a_write=True),
            "path": MatchField(),
            **_MODEL_FIELDS,
            **_RPC_FIELDS,
        },
        has_headers=True,
        tls_scheme="https://",
        alpn=("http/1.1",),
        counts_requests=True,
        usually_external=True,
    ),
    "nats": Protocol(
        {
            **BYTE_OUTCOMES,
            "delay": Support("request"),
            "refuse": Support("request", only=True),
            "lose": Support("reply"),
            "copy": Support("reply"),
            "reorder": Support("reply"),
            "edit": Support("reply"),
        },
        own_match_fields={
            "subject": MatchField(
                to_glob=lambda subject: re.sub(r"(^|\.)>$", r"\1*", subject),
                internal_prefixes=("$", "_"),
                ack_prefixes=("$JS.ACK",),
            )
        },
        has_headers=True,
        redelivers=True,
    ),
    "postgres": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("sqlstate",)),
            "lose": _LOSE_AND_RESET,
        },
        own_match_fields={
            "sql": MatchField(
                ignore_case=True, to_glob=lambda sql: " ".join(sql.split()).rstrip("; "), names_a_write=True
            )
        },
        has_transactions=True,
        tls_scheme="tls://",
        asks_for_tls=True,
        counts_requests=True,
    ),
    "grpc": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("code", "retry_after", "moment"), codes=_GRPC_CODES),
            "lose": Support("reply", fields=("reset_after",)),
            "copy": Support("request", only=True),
            "reorder": Support("request", only=True),
        },
        own_match_fields={"method": MatchField(ignore_case=True, names_a_write=True), "path": MatchField()},
        has_headers=True,
        tls_scheme="https://",
        alpn=("h2",),
        counts_requests=True,
        usually_external=True,
    ),
    "redis": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("code",), codes=_REDIS_CODES),
            "lose": _LOSE_AND_RESET,
        },
        own_match_fields={"command": _COMMAND, "key": MatchField()},
        has_transactions=True,
        tls_scheme="tls://",
        counts_requests=True,
    ),
    "amqp": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, needs_an_answer=True),
            "lose": Support("reply", fields=("reset_after",)),
            "copy": Support("request", only=True),
            "edit": Support("request"),
        },
        own_match_fields={
            "exchange": MatchField(shown_as="exchange {}"),
            "routing_key": MatchField(shown_as="publish {}"),
            "queue": MatchField(ack_prefixes=("",), shown_as="delivery from {}"),
        },
        has_headers=True,
        tls_scheme="tls://",
        counts_requests=True,
        redelivers=True,
    ),
    "kafka": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("code",), codes=_KAFKA_CODES, needs_an_answer=True),
            "lose": _LOSE_AND_RESET,
        },
        own_match_fields={"command": _COMMAND, "topic": MatchField()},
        has_headers=True,
        tls_scheme="tls://",
        counts_requests=True,
    ),
    "mcp-stdio": Protocol(
        {
            **BYTE_OUTCOMES,
            "refuse": Support("request", only=True, fields=("moment",)),
            "lose": _LOSE_AND_RESET,
            "copy": Support("request", only=True),
            "reorder": Support("request", only=True),
            "edit": Support("reply"),
            "fail_tool": Support("reply", only=True),
        },
        own_match_fields=_RPC_FIELDS,
        upstream_is_a_program=True,
        usually_external=True,
    ),
}
MATCH_FIELDS = {name: it for protocol in PROTOCOLS.values() for name, it in protocol.own_match_fields.items()}

if TYPE_CHECKING:
    ProtocolName = str
else:
    ProtocolName = Literal[tuple(PROTOCOLS)]


def protocols_with(ability: Callable[[Protocol], object]) -> str:
    """Their names, for a message: `http, nats or postgres`."""
    *others, last = [name for name, protocol in PROTOCOLS.items() if ability(protocol)]
    return f"{', '.join(others)} or {last}" if others else last


def unmatchable(match: Model | None, protocol: str) -> Iterator[tuple[Location, str]]:
    possible = PROTOCOLS[protocol].match_fields
    for name in match.model_dump(exclude_defaults=True) if match else ():
        if name not in possible:
            offer = (
                f"it can match on {', '.join(possible)}"
                if possible
                else "it sees only bytes, so set the link's `protocol` in the target or leave the match out"
            )
            yield (name,), f"a link of protocol {protocol} cannot match on `{name}`: {offer}"
