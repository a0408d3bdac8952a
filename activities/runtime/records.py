"""Writes a run's first record, which says what was asked for."""

import secrets
from importlib import metadata

from drillyard.activities.runtime.services import Services
from drillyard.errors import Refused
from drillyard.records.evidence import Opened
from drillyard.records.requests import Opening


async def record_opening(services: Services, opening: Opening) -> None:
    request, store = opening.request, await services.store()
    [drill] = request.drills
    await store.begin(request.heading(opening.run_id))
    try:
        target = services.registry.get(drill.target_reference).declared
        drill = drill.model_copy(update={"target": target}).by_reference()
    except Refused:
        target = None
    fitting = [each for each in request.authorizations if each.drill_digest == drill.digest]
    opened = Opened(
        at=store.now(),
        run_id=opening.run_id,
        drill=drill,
        target=target,
        seed=secrets.randbelow(10**9) if request.seed is None else request.seed,
        # Not from the seed: a rerun's jobs must not be taken for the first run's.
        job_prefix=f"dy{secrets.token_hex(5)}",
        version=metadata.version("drillyard"),
        labels=request.labels,
        authorization=next(iter(fitting or request.authorizations), None),
        parent=request.parent,
        command=request.command,
    )
    await store.append(opening.run_id, opened, "opened")
