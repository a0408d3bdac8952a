"""A job that is a Python function, which runs on the injector's host."""

from drillyard.activities.jobs.sender import Job, Sender
from drillyard.activities.runtime.run import Run
from drillyard.spec.jobs import PythonJob
from drillyard.spec.numbers import rounded


class PythonSender(Sender):
    def __init__(self, spec: PythonJob, run: Run) -> None:
        self._spec = spec
        self._run = run

    async def send(self, job: Job) -> None:
        # The job's own deadline comes first, so that a slow function is a timeout and not an error.
        variables = {name: rounded(value) for name, value in job.variables.items()}
        called = await self._run.injector.call(self._run.id, variables, job.deadline - job.sent + 1)
        if called.error:
            # An exception does not say whether the system took the job.
            job.end("unknown", called.error)
        else:
            job.end_with_answer(self._spec.capture, self._spec.result, called.value)


async def open_sender(spec: PythonJob, run: Run) -> Sender:
    return PythonSender(spec, run)
