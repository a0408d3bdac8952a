"""The step that runs in the background of all others, to hold the target and sample it."""

from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import named_step
from drillyard.activities.watching.sampler import sample_until_closed
from drillyard.records.requests import Step


@named_step("drillyard.sample_target")
async def sample_target(at: Step) -> None:
    """Ends only with the run."""
    await sample_until_closed(await Services.current().run(at.run_id), at)
