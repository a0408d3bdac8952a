"""The steps that start and end the load."""

from contextlib import aclosing

from drillyard.activities.jobs.batches import BatchGenerator
from drillyard.activities.jobs.generator import Generator
from drillyard.activities.jobs.kinds import open_sender
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.records.requests import Step


@named_step("drillyard.send_load")
async def send_load(at: Step) -> None:
    """Runs until `end_load`, and then until every job has ended."""
    run = await Services.current().run(at.run_id)
    if (await run.store.control(run.id)).load_ended:
        return
    async with aclosing(await open_sender(run)) as sender:
        number, load = await run.store.next_generator(run.id), run.drill.counted
        await run.refresh()
        await (BatchGenerator(run, number, sender, load) if load else Generator(run, number, sender)).generate()


@named_step("drillyard.end_load")
async def end_load(at: Step) -> None:
    await (await Services.current().store()).end_load(at.run_id)
