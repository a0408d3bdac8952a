"""A name server that is down or slow: a query for the name is refused, or sent late."""

import errno
import os
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase

from drillyard.targets.injector.tracing import ptrace
from drillyard.targets.injector.tracing.interference import AtExit, Interference
from drillyard.targets.injector.tracing.ptrace import Call

_WRITE, _SENDTO, _SENDMSG, _SENDMMSG = 1, 44, 46, 307
_QUERY = re.compile(b"..[\0\1][\0\x10\x20\x30]\0\1\0\0\0\0\0[\0\1]([^\0]{2,255})\0(..)\0\1", re.DOTALL)
"""RFC 1035: an id, a standard query's flags, one question and no answer, and then the name, its type and its class."""
_IPV6_ADDRESS = b"\0\x1c"


class BadDns(Interference):
    def __init__(self, hit: Callable[[str], None], name: str, delay: float | None) -> None:
        super().__init__(hit)
        self._pattern, self._delay = name.lower().rstrip("."), delay
        self._delayed: dict[int, str] = {}

    def enter(self, call: Call) -> AtExit | float | None:
        if self.is_ending or call.number not in (_WRITE, _SENDTO, _SENDMSG, _SENDMMSG):
            return None
        descriptor, address, size = call.arguments[:3]
        if call.number in (_SENDMSG, _SENDMMSG):
            parts = ptrace.word(call.thread, address + 16)
            address, size = ptrace.word(call.thread, parts), ptrace.word(call.thread, parts + 8)
        query = _QUERY.match(ptrace.read(call.thread, address, size)) if 18 < size <= 512 else None
        if not (query and os.readlink(f"/proc/{call.thread}/fd/{descriptor & 0xFFFFFFFF}").startswith("socket:")):
            return None
        name = _dotted(query[1])
        # A resolver also tries the name with each of its search domains.
        endings = ["", *(f".{domain}" for domain in _search_domains(call.thread))]
        if not any(fnmatchcase(name, self._pattern + ending) for ending in endings):
            return None
        # One lookup asks for both kinds of address, and should wait once.
        if self._delay and self._delayed.pop(call.thread, None) == name and query[2] == _IPV6_ADDRESS:
            return None
        self._delayed[call.thread] = name
        self.hit(f"lookup of {name}")
        return self._delay or self.fail(call, errno.ECONNREFUSED)


def _search_domains(thread: int) -> list[str]:
    """See resolv.conf(5). With none there, it is the host name's own domain."""
    lines = []
    with suppress(OSError), open(f"/proc/{thread}/root/etc/resolv.conf", errors="replace") as file:
        lines = [words[1:] for words in map(str.split, file) if words[:1] in (["search"], ["domain"])]
    return [it.lower().rstrip(".") for it in (lines[-1] if lines else [os.uname().nodename.partition(".")[2]])]


def _dotted(labels: bytes) -> str:
    parts = []
    while labels:
        parts.append(labels[1 : 1 + labels[0]])
        labels = labels[1 + labels[0] :]
    return b".".join(parts).decode("ascii", "replace").lower()
