"""Writes a run's first record, which says what was asked for."""

import asyncio
import secrets
from importlib import metadata

from drillyard.activities.runtime.services import Services
from drillyard.errors import Invalid, Refused
from drillyard.loading.files import reload_target
from drillyard.records.evidence import Opened
from drillyard.records.requests import Opening
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target


def current_target(registry: Registry, opening: Opening, reference: str) -> Target:
    """A schedule's firing, and any run on production, obeys the target as it stands now."""
    target = registry.get(reference, opening.run_id).declared
    scheduled = "schedule" in opening.request.labels
    if origin := registry.origin(reference, opening.run_id):
        if not (scheduled or target.environment == "production"):
            return target
        try:
            now = reload_target(origin)
            return (
                target if now.digest == target.digest else registry.replace_for(opening.run_id, reference, now).declared
            )
        except Invalid as error:
            raise Refused(
                f"target {target.name} cannot be read as it stands now, so it is not drilled: {error}"
            ) from None
    latest = registry.get(target.name).declared
    guarded = scheduled or "production" in (target.environment, latest.environment)
    # A built-in target has no file, and may be registered with several settings at once.
    return latest if guarded and target.folder and latest.folder == target.folder else target


async def record_opening(services: Services, opening: Opening) -> Refused | None:
    """Returns why the run has no target, if it has none."""
    request, store, refusal = opening.request, await services.store(), None
    [drill] = request.drills
    await store.begin(request.heading(opening.run_id))
    if (await store.control(opening.run_id)).records:
        return None
    try:
        target = await asyncio.to_thread(current_target, services.registry, opening, drill.target_reference)
        drill = drill.model_copy(update={"target": target}).by_reference()
    except Refused as error:
        target, refusal = None, error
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
    return refusal
