"""A Ray Serve application whose front runs a step again when its replica dies. Usage: serve.py PORT [--mended]"""

import os
import sys
from pathlib import Path

import payments
import ray
from ray import serve
from ray.exceptions import RayActorError

MENDED, PIDFILE = "--mended" in sys.argv, Path("payer.pid").absolute()


@serve.deployment(health_check_period_s=1, ray_actor_options={"num_cpus": 0})
class Payer:
    def __init__(self):
        PIDFILE.write_text(str(os.getpid()))

    def __call__(self, order):
        return payments.charge(order, 1250, key=order if MENDED else None)


@serve.deployment(ray_actor_options={"num_cpus": 0})
class Checkout:
    def __init__(self, payer):
        self.payer = payer

    async def __call__(self, request):
        order = (await request.json())["order"]
        try:
            return await self.payer.remote(order)
        except RayActorError:
            return await self.payer.remote(order)


ray.init(include_dashboard=False, _node_ip_address="127.0.0.1")
serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
serve.run(Checkout.bind(Payer.bind()), blocking=True)
