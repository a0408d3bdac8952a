"""Reads runs from the evidence database, and deletes old ones. A `prefix` is a run's id, or the start of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from drillyard.client import regressions
from drillyard.errors import Invalid
from drillyard.evidence.store import Store
from drillyard.judge.verdict import judge
from drillyard.records.result import Result
from drillyard.report.story import Story, job_story


@dataclass(frozen=True)
class RunFilter:
    drill: str | None = None
    target: str | None = None
    verdict: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None


async def list_runs(store: Store, wanted: RunFilter, limit: int) -> list[Result]:
    """Newest first. The runs inside a suite are listed only if their drill is asked for by name."""
    members = bool(wanted.drill)
    # The stored verdict is the evidence's alone, so a run that the regression gate failed is stored as a pass.
    gated = vars(replace(wanted, verdict="pass", labels={**wanted.labels, **regressions.LABEL}))
    either = await store.results(**gated, members=members) if wanted.verdict in ("pass", "fail") else []
    found = await store.results(**vars(wanted), members=members, limit=limit + len(either))
    results = await regressions.gate_all(store, list({it.run_id: it for it in (*found, *either)}.values()))
    results.sort(key=lambda it: it.started.timestamp() if it.started else 0.0, reverse=True)
    return [it for it in results if wanted.verdict in (None, it.verdict)][:limit]


async def current_result(store: Store, prefix: str) -> Result:
    """A run that has ended gets its regression gate applied. One that has not is judged on its evidence so far."""
    result = await stored_result(store, prefix)
    if result.status != "running":
        return await regressions.gate(store, result)
    if result.kind != "drill":
        return result.model_copy(update={"runs": (await store.results(parent=result.run_id))[::-1]})
    return judge(await store.history(result.run_id)) if (await store.control(result.run_id)).records else result


async def story_of_job(store: Store, prefix: str, job_id: str) -> Story:
    result = await stored_result(store, prefix)
    if result.kind != "drill":
        raise Invalid(
            f"run {result.run_id} is a group of runs ({result.kind}) and sent no jobs itself. "
            "Give the id of the run inside it that sent the job."
        )
    return job_story(await store.history(result.run_id), job_id)


async def stored_result(store: Store, prefix: str) -> Result:
    result = await store.result(await store.find(prefix))
    if result is None:
        raise Invalid(f"run {prefix} was deleted by `drillyard prune` a moment ago")
    return result


async def prune(store: Store, before: datetime) -> int:
    """Returns how many runs were deleted. Those that are running, or whose cleanup is unconfirmed, are kept."""
    return await store.prune(before)
