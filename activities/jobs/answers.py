"""Checks what a successful job printed or returned, by the target's `answer`."""

import re

from drillyard.activities.jobs.sender import Job
from drillyard.activities.runtime.run import Run
from drillyard.errors import Refused, Unavailable
from drillyard.records.evidence import ANSWER_IS
from drillyard.spec.jobs import Answer
from drillyard.spec.templates import as_text, render_text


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
