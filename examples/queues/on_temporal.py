"""Pays each order in a Temporal activity. Temporal runs an activity again until it hears that it is done."""

import asyncio
import os
from datetime import timedelta

import shop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@activity.defn
async def pay(order: str) -> str:
    return await asyncio.to_thread(shop.charge, order)


@workflow.defn
class Order:
    @workflow.run
    async def run(self, order: str) -> str:
        soon = RetryPolicy(initial_interval=timedelta(seconds=0.1), backoff_coefficient=1)
        return await workflow.execute_activity(
            pay, order, start_to_close_timeout=timedelta(seconds=3), retry_policy=soon
        )


async def main():
    client, loop = await Client.connect(os.environ.get("ORDERS_ADDRESS", "127.0.0.1:7233")), asyncio.get_running_loop()
    queue = os.environ.get("QUEUE", "orders")

    def place(order):
        started = client.execute_workflow(
            Order.run, order, id=order, task_queue=queue, task_timeout=timedelta(seconds=2)
        )
        asyncio.run_coroutine_threadsafe(asyncio.wait_for(started, 8), loop).result()

    shop.take_orders(place)
    await Worker(
        client, task_queue=queue, workflows=[Order], activities=[pay], workflow_runner=UnsandboxedWorkflowRunner()
    ).run()


asyncio.run(main())
