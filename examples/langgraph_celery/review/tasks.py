"""One Celery task takes a workflow one specialist further. Each specialist has a queue of its name."""

import os

from celery import Celery

from review.database import execute
from review.graph import graph

SETTINGS = {
    # Celery acknowledges a task just before running it, so the task dies with its worker.
    "default": {},
    "mended": {
        "task_acks_late": True,
        # Without this, a task is acknowledged all the same when only the pool's child process is killed.
        "task_reject_on_worker_lost": True,
        # Redis cannot tell that a consumer has died. By default its tasks wait an hour to be given out again.
        "broker_transport_options": {"visibility_timeout": 10},
    },
}

app = Celery("review", broker=os.environ["REVIEW_BROKER"])
app.conf.update(SETTINGS[os.environ.get("REVIEW_SETTINGS", "default")])


def thread(run):
    return {"configurable": {"thread_id": run}}


def submit(run, feature):
    graph().invoke({"run": run, "feature": feature}, thread(run))
    hand_on(run)


def hand_on(run):
    for specialist in graph().get_state(thread(run)).next:
        advance.apply_async((run, specialist), queue=specialist)


@app.task
def advance(run, specialist):
    # A task that is delivered again may find its work already in the checkpoint.
    if graph().get_state(thread(run)).next == (specialist,):
        started = execute("insert into steps values (%s, %s) returning started", run, specialist)["started"]
        graph().invoke(None, thread(run))
        execute("update steps set ended = now() where run = %s and started = %s", run, started)
    hand_on(run)
