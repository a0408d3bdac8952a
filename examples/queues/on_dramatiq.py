"""Pays each order in a Dramatiq actor, on Redis. Dramatiq runs an actor again if it raises."""

import os
import signal

import dramatiq
import shop
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
broker = RedisBroker(url=url)
broker.add_middleware(Results(backend=RedisBackend(url=url)))


@dramatiq.actor(broker=broker, store_results=True, min_backoff=100, max_backoff=200)
def pay(order):
    return shop.charge(order)


dramatiq.Worker(broker, worker_timeout=100, worker_threads=16).start()
shop.take_orders(lambda order: pay.send(order).get_result(backend=RedisBackend(url=url), block=True, timeout=5000))
signal.pause()
