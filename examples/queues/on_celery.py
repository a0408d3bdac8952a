"""Pays each order in a Celery task, on Redis. Celery sends a task again if it does not hear that Redis took it."""

import os

import shop
from celery import Celery, signals

url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
app = Celery(broker=url, backend=url)


@app.task
def pay(order):
    return shop.charge(order)


@signals.worker_ready.connect
def open_shop(**_):
    shop.take_orders(lambda order: pay.delay(order).get(timeout=5, disable_sync_subtasks=False))


app.worker_main(["worker", "--pool=threads", "--concurrency=16", "--without-mingle", "--without-gossip"])
