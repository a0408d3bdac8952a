"""What a link of each protocol can see and do."""

from collections.abc import Iterator

from drillyard.spec.faults import Error, LinkFault, Match
from drillyard.spec.model import Location

_ON_BYTES = ("latency", "partition", "reset", "bandwidth")
_ON_REQUESTS = (*_ON_BYTES, "error", "drop_reply")
_ON_MESSAGES = (*_ON_REQUESTS, "duplicate", "reorder", "rewrite")
FAULTS = {"tcp": _ON_BYTES, "http": _ON_MESSAGES, "nats": _ON_MESSAGES, "postgres": _ON_REQUESTS}
MATCHES = {
    "tcp": (),
    "http": ("method", "path", "header", "body", "jobs"),
    "nats": ("subject", "header", "body", "jobs"),
    "postgres": ("sql", "body", "jobs"),
}
_ERROR_FIELDS = {"status": "http", "retry_after": "http", "sqlstate": "postgres"}
_ONLY_DIRECTION = {
    "error": {"http": "request", "nats": "request", "postgres": "request"},
    "drop_reply": {"http": "reply", "postgres": "reply"},
    "duplicate": {"http": "request"},
    "reorder": {"http": "request"},
}


def unmatchable(match: Match | None, protocol: str) -> Iterator[tuple[Location, str]]:
    for field in match.model_dump(exclude_defaults=True) if match else ():
        if field not in MATCHES[protocol]:
            offer = f"it matches on {', '.join(MATCHES[protocol])}" if MATCHES[protocol] else "it sees only bytes"
            yield (field,), f"a link of protocol {protocol} cannot match on `{field}`: {offer}"


def impossible(fault: LinkFault, protocol: str) -> Iterator[tuple[Location, str]]:
    if fault.kind not in FAULTS[protocol]:
        able = ", ".join(other for other, kinds in FAULTS.items() if fault.kind in kinds)
        yield ("kind",), f"link {fault.link} has protocol {protocol}, and {fault.kind} needs one of {able}"
        return
    yield from ((("match", *at), message) for at, message in unmatchable(fault.match, protocol))
    only = _ONLY_DIRECTION.get(fault.kind, {}).get(protocol)
    if only and fault.direction not in (None, only):
        yield ("direction",), f"on a link of protocol {protocol}, {fault.kind} acts only on the {only}"
    if isinstance(fault, Error):
        for field, needed in _ERROR_FIELDS.items():
            if getattr(fault, field) is not None and protocol != needed:
                yield (field,), f"is for {needed} links, and link {fault.link} has protocol {protocol}"
