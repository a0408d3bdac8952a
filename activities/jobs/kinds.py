"""The table of job kinds. Its keys are the kinds that `spec.jobs.Job` declares."""

from collections.abc import Awaitable, Callable
from typing import Any

from drillyard.activities.jobs import command, http, nats, python, temporal
from drillyard.activities.jobs.sender import Job, Sender
from drillyard.activities.runtime.run import Run
from drillyard.spec.jobs import GrpcJob


async def _open_grpc_sender(spec: GrpcJob, run: Run) -> Sender:
    """Few workers need gRPC's library, and it is slow to load."""
    from drillyard.activities.jobs import grpc

    return await grpc.open_sender(spec, run)


SENDERS: dict[str, Callable[[Any, Run], Awaitable[Sender]]] = {
    "http": http.open_sender,
    "temporal": temporal.open_sender,
    "nats": nats.open_sender,
    "grpc": _open_grpc_sender,
    "python": python.open_sender,
    "command": command.open_sender,
}


class _NoLoad(Sender):
    async def send(self, job: Job) -> None:
        job.end("failed", "the target has no `job` to send")


async def open_sender(run: Run) -> Sender:
    job = run.registered.live.job
    if job is None or run.drill.load == "none":
        return _NoLoad()
    return await SENDERS[job.kind](job.settings, run)
