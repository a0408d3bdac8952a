"""Starts the local stack and keeps it running."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from drillyard.client.session import open_session
from drillyard.errors import Invalid
from drillyard.records.wire import Status
from drillyard.settings import Settings
from drillyard.spec.target import Target
from drillyard.stack.connections import retry_unavailable, shared_temporal
from drillyard.stack.listing import RunningService, running_services
from drillyard.stack.notices import Notify, ignore

_INJECTOR_ANSWERS_WITHIN = 30.0


@dataclass(frozen=True)
class RunningStack:
    services: list[RunningService]
    injector: Status


async def up(targets: Sequence[Target], notify: Notify = ignore) -> RunningStack:
    """The targets' links and processes then stay up between drills."""
    if config := shared_temporal(Settings.read()):
        raise Invalid(
            f"`up` starts the local stack, but your settings point to Temporal at {config['target_host']}, "
            "so no command would use it. Unset TEMPORAL_ADDRESS, or the Temporal profile that gives this address."
        )
    async with open_session(keep=True, notify=notify) as session:
        stack, injector = session.stack, session.injector
        assert stack is not None and injector is not None
        for target in targets:
            await session.register(target)
            reference = target.reference
            notify(f"Starting the links and processes of target {target.name}")
            await retry_unavailable(partial(injector.open, reference), _INJECTOR_ANSWERS_WITHIN)
            async with stack.changing() as plan:
                plan.opened[target.name] = reference
        status = await retry_unavailable(injector.status, _INJECTOR_ANSWERS_WITHIN)
        return RunningStack(running_services(stack.home), status)
