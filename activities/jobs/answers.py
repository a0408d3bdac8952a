"""Checks what a successful job printed or returned, by the target's `answer` and against its model's reply."""

import re
from contextlib import suppress

from drillyard.activities.jobs.sender import Job
from drillyard.activities.runtime.run import Run
from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import AFTER_REPLY, ANSWER_IS, AROUND_REPLY
from drillyard.spec.jobs import Answer
from drillyard.spec.templates import as_text, render_text

_LONGEST_ANSWER = 128 << 10


async def check(run: Run, rule: Answer, job: Job) -> None:
    if rule.matches is not None:
        pattern = render_text(rule.matches, job.variables, re.escape, keep_unknown=True)
        job.values[ANSWER_IS] = "right" if re.search(pattern, as_text(job.answer)) else "wrong"
        return
    try:
        called = await run.injector.check_answer(run.id, job.answer, job.variables)
    except (Refused, Unavailable) as error:
        job.error = f"its answer could not be checked: {error}"
        return
    if called.error and not called.error.startswith("AssertionError"):
        job.error = f"its answer could not be checked: {called.error}"
    else:
        job.values[ANSWER_IS] = "right" if called.value and not called.error else "wrong"


async def find_reply(run: Run, job: Job) -> None:
    """Only the injector has the model's reply, since no evidence may hold it."""
    answer = as_text(job.answer)[-_LONGEST_ANSWER:].encode(errors="replace").decode()
    with suppress(Refused, Unavailable):
        found = await run.injector.find_reply(run.id, str(job.variables["job_id"]), answer)
        job.values |= {name: it for name, it in ((AROUND_REPLY, found.around), (AFTER_REPLY, found.after)) if it}
