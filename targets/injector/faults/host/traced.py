"""`disk_full`, `open_files`, `clock` and `dns`: each lasts as long as its tracer of a replica's system calls."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from drillyard.errors import Unavailable
from drillyard.spec.faults import host
from drillyard.system import identity
from drillyard.system.identity import Identity, Table
from drillyard.targets.injector.backends.process import launching
from drillyard.targets.injector.backends.process.launching import Launch, Pipe
from drillyard.targets.injector.backends.process.replicas import Supervisor
from drillyard.targets.injector.faults.host.base import Undo
from drillyard.targets.injector.faults.host.process import programs_of
from drillyard.targets.injector.faults.host.replicas import ReplicaFault, Taken
from drillyard.targets.injector.tracing.ability import why_not_traceable

_ROOT = __file__.rsplit(os.sep, 6)[0]
_PROGRAM = f"import sys; sys.path.append({_ROOT!r}); import drillyard.targets.injector.tracing.tracer as it; it.main()"
_STARTS_WITHIN, _ENDS_WITHIN, _LOOK_EVERY = 20.0, 1.0, 0.02
_MOST_UNREAD = 1 << 20
_NO_HIT = {
    "disk_full": "wrote to no file that the fault covers. Writes through mmap or io_uring are not seen",
    "open_files": "never needed a descriptor beyond its limit",
    "clock": "never read the date or the time",
    "dns": "sent no DNS query for that name. A name in /etc/hosts or in a cache needs none",
}


def _tracer(kind: str, settings: dict[str, Any], members: list[Identity]) -> Launch:
    arguments = [kind, json.dumps(settings), str(os.getpid()), *(str(member.pid) for member in members)]
    return Launch(argv=[sys.executable, "-I", "-S", "-c", _PROGRAM, *arguments], env={}, folder="/", secrets=())


class EndTracer(Undo):
    kind: Literal["tracer"] = "tracer"
    tracer: Identity
    root: Identity
    changes_the_clock: bool

    async def run(self, supervisor: Supervisor, amend: Callable[..., None]) -> None:
        await asyncio.to_thread(self._end)
        if self.changes_the_clock and (members := await asyncio.to_thread(lambda: Table().family(self.root))):
            await launching.run(_tracer("real_clock", {}, members), _STARTS_WITHIN)

    def _end(self) -> None:
        for number in (signal.SIGTERM, signal.SIGCONT):
            self.tracer.send(number)
        if not identity.wait_until(lambda: not self.tracer.alive(), _ENDS_WITHIN):
            identity.kill([self.tracer])


class Traced(ReplicaFault[host.DiskFull | host.OpenFiles | host.Clock | host.Dns]):
    undo_model = EndTracer
    client_fate = "unknown"
    undone_at_once = True

    async def _act(self, taken: Taken) -> None:
        if why := why_not_traceable():
            raise Unavailable(why)
        output = Pipe(_MOST_UNREAD)
        try:
            tracer = await asyncio.to_thread(self._start, taken, output.writer)
        finally:
            os.close(output.writer)
        launching.reap_later(tracer)
        async with asyncio.timeout(_STARTS_WITHIN):
            while b"on" not in output.data.splitlines():
                if tracer.popen.poll() is not None:
                    said = output.finish().decode(errors="replace").strip()[-300:] or "ended before it was traced"
                    raise Unavailable(f"process {taken.slot} {said}")
                await asyncio.sleep(0.005)
        self._not_yet(f"{taken.slot} {_NO_HIT[self.spec.kind]}")
        self._watch(taken, self._count_hits(taken, output))

    def _start(self, taken: Taken, output: int) -> launching.Child:
        root, spec = taken.slot.find(), self.spec
        settings = {name: value for name, value in spec if name not in host.ProcessFault.model_fields}
        if settings.get("path"):
            settings["path"] = str(Path(launching.folder_of(self._context.target), settings["path"]))

        def record(tracer: Identity, _mark: str) -> None:
            undo = EndTracer(tracer=tracer, root=root, changes_the_clock=isinstance(spec, host.Clock))
            taken.entry.write(f"{spec.kind} fault of process {taken.slot} (pid {root.pid})", undo)

        return launching.start(_tracer(spec.kind, settings, programs_of(taken.slot, root)), output, output, record)

    async def _count_hits(self, taken: Taken, output: Pipe) -> None:
        goes_on = True
        while goes_on:
            goes_on = await taken.lasts(_LOOK_EVERY)
            *lines, output.data = output.data.split(b"\n")
            for line in (line for line in lines if line.startswith(b"hit ")):
                self._struck(taken, line[4:].decode(errors="replace"))
        output.finish()
