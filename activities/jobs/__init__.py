"""Sending one job, by each of the ways that a target can name."""

from drillyard.activities.jobs.http import HttpSender
from drillyard.activities.jobs.nats import NatsSender
from drillyard.activities.jobs.python import PythonSender
from drillyard.activities.jobs.sender import Job, Sender
from drillyard.activities.jobs.temporal import TemporalSender
from drillyard.activities.runtime.run import Run


class _Idle(Sender):
    async def send(self, job: Job) -> None:
        job.end("failed", "the target declares no job")


async def sender(run: Run) -> Sender:
    job = run.registered.live.job
    if job is None or run.drill.load == "none":
        return _Idle()
    if job.http:
        return HttpSender(job.http)
    if job.temporal:
        return await TemporalSender(job.temporal).warm()
    if job.nats:
        return await NatsSender(job.nats).warm()
    assert job.python is not None
    return PythonSender(job.python, run)
