"""The logs of a home's services, and of the processes that its injectors started."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from drillyard.errors import Invalid
from drillyard.spec.messages import nearest
from drillyard.stack.home import Home
from drillyard.stack.services import PROCESSES
from drillyard.targets.injector.state import State

_POLL = 0.2


def find(home: Home, name: str | None) -> dict[str, Path]:
    """By name. That of a target's process is `TARGET/PROCESS.REPLICA`, and `name` may be the start of one."""
    logs = {path.stem: path for path in map(home.log, PROCESSES) if path.exists()}
    if name is not None:
        for state in (home.standalone_state, home.injector_state):
            found = sorted(State(state).all_logs.glob("*/*.log"))
            logs |= {f"{path.parent.name}/{path.stem}": path for path in found}
    if not logs:
        raise Invalid(f"there are no logs in {home.root}, because the local stack has never run there")
    if name is None:
        return logs
    wanted = home.log(name).stem if name in PROCESSES else name
    chosen = {it: path for it, path in logs.items() if it == wanted or it.startswith((f"{wanted}/", f"{wanted}."))}
    if not chosen:
        names = list(dict.fromkeys(it.partition(".")[0] for it in logs))
        raise Invalid(f"there is no log of {name}{nearest(name, names)}")
    return chosen


def read(logs: dict[str, Path], last: int, *, follow: bool) -> Iterator[tuple[str, str]]:
    """The last lines of each log, with its name. With `follow`, it then yields new lines for ever."""
    places = dict.fromkeys(logs, 0)
    keep: int | None = last
    while True:
        for name, path in logs.items():
            with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as file:
                # A log that has become shorter was started again.
                file.seek(places[name] if places[name] <= path.stat().st_size else 0)
                lines = deque(iter(file.readline, ""), keep)
                places[name] = file.tell()
                yield from ((name, line.rstrip("\n")) for line in lines)
        if not follow:
            return
        keep = None
        time.sleep(_POLL)
