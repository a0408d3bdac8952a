"""Asks the system about the jobs that it accepted, and that had not finished by their deadline."""

import asyncio
from contextlib import aclosing, suppress

import numpy as np
from pydantic import JsonValue

from drillyard.activities.jobs.kinds import open_sender
from drillyard.activities.jobs.sender import Job, LateAnswer, Sender
from drillyard.activities.runtime import spans
from drillyard.activities.runtime.run import Run
from drillyard.judge.history.jobs import TIMEOUT, Jobs
from drillyard.judge.stats.columns import MISSING
from drillyard.records.evidence import FollowedUp

_ASK_EVERY = 0.5
_ANSWER_WITHIN = 5.0
_AT_ONCE = 20
_MOST_JOBS = 5000


async def follow_up(run: Run, limit: float) -> None:
    """Waits while they keep finishing. A backlog is only late; jobs that stand still for a whole deadline are stuck."""
    history = await run.refresh()
    overdue = history.jobs[np.flatnonzero(history.jobs.accepted & (history.jobs.outcome == TIMEOUT))[:_MOST_JOBS]]
    if not len(overdue) or history.followed_up:
        return
    jobs, answers = _rebuilt(run, overdue), dict[str, LateAnswer]()
    patience = max(run.target.settle.at_least, history.jobs.deadline)
    last_progress, progressed = run.now(), False
    async with aclosing(await open_sender(run)) as sender:
        turns, waiting = asyncio.Semaphore(_AT_ONCE), list(jobs)
        while True:
            got = await asyncio.gather(*(_ask(sender, jobs[each], turns) for each in waiting))
            if answers and {"ok", "failed"} & set(got):
                last_progress, progressed = run.now(), True
            answers |= zip(waiting, got, strict=True)
            waiting = [each for each in waiting if answers[each] in ("unfinished", "unknown")]
            stood_still = run.now() - last_progress >= patience
            if not waiting or stood_still or run.now() > limit:
                break
            await asyncio.sleep(_ASK_EVERY)
    states = {each: run.scrub_judged(str(job.values["state"])) for each, job in jobs.items() if "state" in job.values}
    finishing = bool(waiting) and progressed and not stood_still
    await run.record(FollowedUp(at=run.now(), jobs=answers, states=states, still_finishing=finishing), "followed-up")


def _rebuilt(run: Run, overdue: Jobs) -> dict[str, Job]:
    """From the evidence, since the worker that sent them may be gone."""
    history, live = run.history, run.registered.live.job
    assert live is not None
    recorded = {name: history.log.variable(overdue, name).tolist() for name in history.log.variable_names()}
    jobs = {}
    for place, job_id in enumerate(history.ids(overdue)):
        known = {name: history.texts.value(codes[place]) for name, codes in recorded.items() if codes[place] != MISSING}
        mixed = live.mix[overdue.mix[place]].vars if overdue.mix[place] != MISSING else {}
        own: dict[str, JsonValue] = {"job_id": job_id, "traceparent": spans.traceparent(run.opened), "deadline_ms": 0}
        jobs[job_id] = Job(place, 0.0, 0.0, {"tenant": "", **known, **mixed, **own})
    return jobs


async def _ask(sender: Sender, job: Job, turns: asyncio.Semaphore) -> LateAnswer:
    async with turns:
        # A replayed job may lack a variable, since only those that join it to rows are recorded.
        with suppress(TimeoutError, KeyError):
            return await asyncio.wait_for(sender.ask_again(job), _ANSWER_WITHIN)
    return "unknown"
