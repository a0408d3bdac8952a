"""What a Redis command is: its keys, whether it writes, and what doing it twice would do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from drillyard.targets.injector.protocols.redis.framing import decoded
from drillyard.targets.injector.proxy.digests import fields_of
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, text
from drillyard.targets.injector.proxy.patterns import generalise

ERRORS = {
    "LOADING": b"Redis is loading the dataset in memory",
    "OOM": b"command not allowed when used memory > 'maxmemory'.",
    "READONLY": b"You can't write against a read only replica.",
    "BUSY": b"Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
    "MASTERDOWN": b"Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
}
"""Clients choose their exception by these very words."""

_INTERNAL = re.compile(
    r"HELLO|AUTH|SELECT|CLIENT|PING|ECHO|INFO|QUIT|RESET|COMMAND|CONFIG|SCRIPT|FUNCTION|TIME|ROLE|ACL|READ(ONLY|WRITE)"
    r"|CLUSTER|SENTINEL|MULTI|DISCARD|(UN)?WATCH|[PS]?(UN)?SUBSCRIBE|PUBSUB|WAIT(AOF)?|"
).fullmatch
_READS = re.compile(
    r"EXEC|[MH]?GET|HMGET|HGETALL|GET(RANGE|BIT)|SUBSTR|\w*(LEN|CARD|COUNT|SCAN|EXISTS|TTL|EXPIRETIME|_RO)|TYPE|DUMP"
    r"|H?KEYS|HVALS|\w?RAND\w+|L(RANGE|INDEX|POS|CS)|S(M?ISMEMBER|MEMBERS)|[SZ](DIFF|INTER|UNION)|BITPOS|DBSIZE|TOUCH"
    r"|Z(REV)?RAN(K|GE(BY\w+)?)|ZM?SCORE|X(READ|(REV)?RANGE|PENDING|INFO)|GEO(DIST|HASH|POS|SEARCH)|OBJECT|MEMORY|LOLWUT"
    r"|\w+\.(M?GET|SEARCH|AGGREGATE|INFO|EXISTS|RANGE|TYPE|QUERY)|V(SIM|EMB|DIM|INFO|LINKS|GETATTR|ISMEMBER|RANGE)|DIGEST"
    r"|AR(M?GET|GETRANGE|OP|NEXT|INFO|GREP|LASTITEMS)"
).fullmatch
_TAKES = re.compile(r"B?[LR]POP|B?RPOPLPUSH|B?LMOVE|B?[LZ]MPOP|B?ZPOP(MIN|MAX)|XREAD(GROUP)?|X(AUTO)?CLAIM").fullmatch
_SENDS = re.compile(r"[LR]PUSHX?|XADD|S?PUBLISH").fullmatch
_SCRIPT = re.compile(r"(EVAL(SHA)?|FCALL)(_RO)?").fullmatch
_ADDS = re.compile(r"H?(INCR|DECR)BY(FLOAT)?|ZINCRBY").fullmatch
_OVERWRITES = re.compile(r"[MH]?SET(NX)?|HMSET|GETSET|[SZ]ADD|LSET|SETBIT|SETRANGE|PFADD|GEOADD|JSON\.SET").fullmatch
_TIDIES = re.compile(
    r"P?SETEX|HSETEX|H?GETEX|H?P?EXPIRE(AT)?|PERSIST|[HX]?DEL|GETDEL|UNLINK|[SLZ]REM\w*|[LX]TRIM|XACK|XGROUP"
).fullmatch
_ALL_KEYS = re.compile(r"MGET|DEL|UNLINK|EXISTS|TOUCH|WATCH|[PS]?(UN)?SUBSCRIBE|B[LR]POP|BZPOP\w+").fullmatch
_TWO_KEYS = re.compile(r"B?RPOPLPUSH|B?LMOVE|SMOVE|RENAME(NX)?|COPY").fullmatch
_EXPIRIES = frozenset([b"EX", b"PX", b"EXAT", b"PXAT"])


@dataclass(slots=True)
class Command:
    name: str
    arguments: list[bytes]
    keys: list[str]

    @classmethod
    def read(cls, frame: bytes) -> "Command":
        words = decoded(frame) if frame.startswith(b"*") else frame.split()
        name, *arguments = [it for it in words if isinstance(it, bytes)] or [b""] if words else [b""]
        upper = text(name[:64]).upper()
        return cls(upper, arguments, [text(key[:1024]) for key in _keys(upper, arguments)])

    @property
    def operation(self) -> dict[str, str]:
        if _INTERNAL(self.name) or self.name == "EXEC":
            return {}
        return {"command": generalise(self.name, ".")} | ({"key": generalise(self.keys[0], ":")} if self.keys else {})

    @property
    def takes(self) -> bool:
        """Its answer may be a message for a consumer."""
        return _TAKES(self.name) is not None

    @property
    def sends(self) -> bool:
        return _SENDS(self.name) is not None

    @property
    def is_script(self) -> bool:
        return _SCRIPT(self.name) is not None

    @property
    def repeat(self) -> str:
        # Adding one is how statistics and rate limits are kept, and RQ sums up its workers' time.
        if _ADDS(self.name) and b"1" not in self.arguments[1:] and not "".join(self.keys).startswith("rq:"):
            return "adds"
        return "overwrites" if _OVERWRITES(self.name) else "unknown"

    def message(self, frame: bytes) -> Message:
        internal, name = _INTERNAL(self.name) is not None, self.name
        expires = name == "SET" and not _EXPIRIES.isdisjoint(it[:5].upper() for it in self.arguments[2:])
        return Message(
            " ".join(self.operation.values()) or name,
            frame[:MAX_BODY],
            {"command": [name], "key": self.keys},
            body=b" ".join(self.arguments)[:MAX_BODY],
            write=not (internal or _READS(name)),
            # What expires is a cache or a lock, and what is removed was one.
            only_reads=expires or self.takes or _TIDIES(name) is not None,
            internal=internal,
            silent=internal and name != "PING",
            may_be_a_queues=self.repeat != "adds",
        )

    def fields(self) -> Iterator[tuple[str, str]]:
        for place, argument in enumerate(self.arguments):
            yield from ((f"{place}.{path}", value) for path, value in fields_of(argument))


def _keys(name: str, arguments: list[bytes]) -> list[bytes]:
    if _ALL_KEYS(name):
        return arguments[:-1] if name.startswith("B") else arguments
    if _INTERNAL(name):
        return []
    if name.startswith("MSET"):
        return arguments[::2]
    if name.startswith("XREAD"):
        streams = arguments[next((at + 1 for at, it in enumerate(arguments) if it.upper() == b"STREAMS"), 0) :]
        return streams[: len(streams) // 2]
    if _SCRIPT(name) or name.endswith("MPOP"):
        count, *rest = arguments[0 if name in ("LMPOP", "ZMPOP") else 1 :] or [b""]
        return rest[: int(count)] if count.isdigit() and len(count) < 9 else []
    return arguments[1:2] if name in ("XGROUP", "XINFO") else arguments[: 2 if _TWO_KEYS(name) else 1]
