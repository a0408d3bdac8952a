"""Whether this host lets the injector trace other processes."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

_SYS_PTRACE = 19


def why_not_traceable() -> str | None:
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return "it needs Linux on x86-64"
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 3):
        return "it needs Linux 5.3 or later"
    scope, capabilities = 0, re.search(r"CapEff:\t(\w+)", Path("/proc/self/status").read_text())
    with suppress(FileNotFoundError):
        scope = int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
    if scope == 3 or (scope and not (capabilities and int(capabilities[1], 16) >> _SYS_PTRACE & 1)):
        return (
            f"it traces the process, and kernel.yama.ptrace_scope is {scope} here: set that to 0, or give the injector "
            "the capability SYS_PTRACE"
        )
    return None
