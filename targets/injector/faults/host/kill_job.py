"""Kills the processes of the command job that makes a write, once for each job. There is nothing to undo."""

from drillyard.records.evidence import Hit
from drillyard.spec.faults import ProcessFault
from drillyard.targets.injector.faults.host.base import HostContext, HostFault, Undo
from drillyard.targets.injector.proxy.message import Peer


class KillJob(HostFault[ProcessFault]):
    undo_model = Undo
    client_fate = "dies"

    def __init__(self, spec: ProcessFault, context: HostContext) -> None:
        super().__init__(spec, context)
        self._killed: set[str] = set()

    async def _apply(self) -> bool:
        raise AssertionError("validation requires `at`")

    async def _fire(self, peer: Peer, write: Hit) -> bool:
        jobs = self._context.command_jobs
        # A call can name a job and yet come from a server that works for it.
        if not jobs or not write.job or write.job in self._killed or jobs.job_of(peer) != write.job:
            return False
        self._killed.add(write.job)
        if root := await jobs.kill(write.job):
            self._hit(f"the job (pid {root.pid})", write)
        return root is not None
