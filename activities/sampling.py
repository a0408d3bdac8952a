"""What goes on beside all the steps: holding the target, and sampling its probes, links and invariants."""

from contextlib import suppress

from drillyard.activities.runtime.run import Over
from drillyard.activities.runtime.services import Services
from drillyard.activities.runtime.step import step, together
from drillyard.activities.watching.sampler import _follow_invariant, _follow_links, _follow_probe, _hold
from drillyard.records.requests import Step


@step
async def sample_target(at: Step) -> None:
    """Ends only with the run."""
    run = await Services.current().run(at.run_id)
    with suppress(Over):
        await together(
            _hold(run, at),
            _follow_links(run),
            *(_follow_probe(run, name) for name in run.target.probes),
            *(_follow_invariant(run, name) for name in run.target.invariants),
        )
