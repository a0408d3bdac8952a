"""A job that is one run of a program, on the injector's host."""

from drillyard.activities.jobs.sender import Job, Sender, parse_answer
from drillyard.activities.runtime.run import Run
from drillyard.records.evidence import EXIT_STATUS, OUTPUT
from drillyard.spec.jobs import CommandJob


class CommandSender(Sender):
    # The injector ends the program at its deadline, and then reports what it had printed.
    grace = 2.0

    def __init__(self, spec: CommandJob, run: Run) -> None:
        self._spec = spec
        self._run = run

    async def send(self, job: Job) -> None:
        called = await self._run.injector.call(self._run.id, job.variables, job.deadline - job.sent)
        endings = ", then ".join(f"status {code}" if code >= 0 else f"signal {-code}" for code in called.exit_codes)
        job.values |= {name: text for name, text in ((EXIT_STATUS, endings), (OUTPUT, called.output)) if text}
        if called.timed_out:
            return job.end("timeout")
        if code := called.exit_codes[-1]:
            last_line = called.output.rpartition("\n")[2]
            error = f"it ended with {endings}" + (f": {last_line}" if last_line else "")
            return job.end("failed" if code in self._spec.failed else "unknown", error)
        printed = str(called.value).strip()
        document = parse_answer(printed.encode())
        if document is None:
            document = parse_answer(printed.rpartition("\n")[2].encode())
        job.end_with_answer(self._spec.capture, self._spec.result, document)
        job.answer = printed
        return None


async def open_sender(spec: CommandJob, run: Run) -> Sender:
    return CommandSender(spec, run)
