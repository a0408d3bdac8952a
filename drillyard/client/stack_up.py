"""`up` and `prune`."""

import asyncio
from collections.abc import Sequence
from functools import partial

from drillyard.cli import arguments
from drillyard.client.session import evidence, session
from drillyard.client.stop_requests import stop_requests
from drillyard.errors import Invalid
from drillyard.settings import Settings
from drillyard.spec.target import Target
from drillyard.stack import listing, standalone_injector
from drillyard.stack.connections import patiently, shared_temporal
from drillyard.system.terminal import say, show


def up(sources: Sequence[str]) -> None:
    if config := shared_temporal(Settings.read()):
        raise Invalid(f"the settings name Temporal at {config['target_host']}, so no command would use a local stack")
    asyncio.run(_up(standalone_injector.targets(sources)))


async def _up(targets: Sequence[Target]) -> None:
    async with stop_requests(), session(keep=True, say=say) as local:
        assert local.stack is not None and local.injector is not None
        injector = local.injector
        for target in targets:
            await local.register(target)
            reference = f"{target.name}@{target.digest}"
            say(f"Opening target {target.name}")
            await patiently(partial(injector.open, reference), 30)
            async with local.stack.changing() as plan:
                plan.opened[target.name] = reference
        status = await patiently(injector.status, 30)
        show(listing.table(listing.services(local.stack.home)))
        for opened in status.targets:
            show(f"{opened.name}: link {link.name} listens on {link.listen}" for link in opened.links)


def prune(before: str) -> None:
    moment = arguments.moment("--older-than", before, ahead=False)

    async def delete() -> int:
        async with evidence(say) as store:
            return await store.prune(moment)

    count = asyncio.run(delete())
    show([f"Deleted {count} {'run' if count == 1 else 'runs'} that began before {moment:%Y-%m-%d %H:%M} UTC"])
