"""The step that reads the system's records for the last time."""

from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching.final_reading import take_final_reading
from drillyard.records.requests import Step


@named_step("drillyard.settle")
async def settle(at: Step) -> None:
    await take_final_reading(await Services.current().run(at.run_id))
