"""Reads stored runs, and deletes old ones. A `prefix` is a run's id, its start, or `latest`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from drillyard.errors import Invalid
from drillyard.evidence import members, regressions
from drillyard.evidence.store import Store
from drillyard.judge.verdict import judge
from drillyard.records.requests import NO_REGRESSION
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
    in_groups = bool(wanted.drill)
    # The stored verdict is the evidence's alone, so a run that the regression gate failed is stored as a pass.
    gated = vars(replace(wanted, verdict="pass", labels={**wanted.labels, **NO_REGRESSION}))
    either = await store.results(**gated, members=in_groups) if wanted.verdict in ("pass", "fail") else []
    found = await store.results(**vars(wanted), members=in_groups, limit=limit + len(either))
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


async def pair_to_compare(store: Store, before: str | None, after: str) -> tuple[Result, Result]:
    """Without `before`, it is the previous run of the same drill on the same target."""
    second = await current_result(store, after)
    before = before or await store.previous(second.run_id)
    if before is None:
        raise Invalid(
            f"run {second.run_id} is the first run of {second.drill} on {second.target}, so there is no previous "
            "one to compare it with. Run the drill again, or name two runs."
        )
    return await current_result(store, before), second


async def story_of_job(store: Store, prefix: str, job_id: str) -> Story:
    """In a suite or an exploration, it finds the drill that sent the job."""
    result = await stored_result(store, prefix)
    for drill in members.drills(result):
        opened = await store.opened(drill.run_id)
        if drill is result or (opened and job_id.startswith(f"{opened.job_prefix}-")):
            return job_story(await store.history(drill.run_id), job_id)
    raise Invalid(f"no drill that has ended in the {result.kind} {result.run_id} sent a job {job_id}")


async def drill_under_way(store: Store, run: Result | None) -> str | None:
    """The id of the run itself, or of the drill inside it that has not ended."""
    while run and run.kind != "drill":
        run = next(iter(await store.results(parent=run.run_id, running=True, limit=1)), None)
    return run.run_id if run else None


async def stored_result(store: Store, prefix: str) -> Result:
    result = await store.result(await store.find(prefix))
    if result is None:
        raise Invalid(f"run {prefix} was deleted by `drillyard prune` a moment ago")
    return result


async def prune(store: Store, before: datetime) -> int:
    """Returns how many runs were deleted. Those that are running, or whose cleanup is unconfirmed, are kept."""
    return await store.prune(before)
