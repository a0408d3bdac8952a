"""`list` and `show`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from drillyard.cli.views.outputs import show_json, show_result
from drillyard.client import regressions
from drillyard.client.session import evidence
from drillyard.errors import Invalid
from drillyard.evidence.store import Store
from drillyard.judge.verdict import judge
from drillyard.records.result import Result
from drillyard.report import text, words
from drillyard.report.story import job_story
from drillyard.report.tables import Cell, Table
from drillyard.system.terminal import say, show


@dataclass(frozen=True)
class Filter:
    drill: str | None
    target: str | None
    verdict: str | None
    labels: dict[str, str]
    since: datetime | None
    until: datetime | None


def list_runs(wanted: Filter, limit: int, as_json: bool) -> None:
    results = asyncio.run(_results(wanted, limit + 1))
    if as_json:
        show_json(results[:limit])
    elif results:
        show(line[2:] for line in text.columns(_table(results[:limit])))
    else:
        say("No runs.")
    if len(results) > limit:
        say(f"These are the newest {limit}; --limit shows more.")


async def _results(wanted: Filter, limit: int) -> list[Result]:
    async with evidence(say) as store:
        # A suite stands for its members, unless they are asked for by name.
        return await store.results(**vars(wanted), members=bool(wanted.drill), limit=limit)


def _table(results: Sequence[Result]) -> Table:
    rows = []
    for result in results:
        labels = " ".join(f"{key}={value}" for key, value in result.labels.items())
        row = (result.run_id, words.moment(result.started), result.drill, result.target, _outcome(result), labels)
        rows.append([Cell(each) for each in row])
    return Table(["RUN", "STARTED", "DRILL", "TARGET", "VERDICT", "LABELS"], rows)


def _outcome(result: Result) -> str:
    stopped = ", stopped" if result.status == "stopped" else ""
    return words.verdict(result) + stopped + (", CLEANUP UNCONFIRMED" if result.exit_code == 4 else "")


def show_run(prefix: str, job: str | None, as_json: bool) -> None:
    asyncio.run(_show(prefix, job, as_json))


async def _show(prefix: str, job: str | None, as_json: bool) -> None:
    async with evidence(say) as store:
        result = await store.result(await store.find(prefix))
        if result is None:
            raise Invalid(f"run {prefix} has just been pruned")
        if job is None:
            show_result(await as_it_stands(store, result), as_json)
            return
        if result.kind != "drill":
            raise Invalid(f"{result.run_id} is a {result.kind}: name the run inside it that sent the job")
        story = job_story(await store.history(result.run_id), job)
        if as_json:
            show_json(story)
        else:
            show(story.lines())


async def as_it_stands(store: Store, result: Result) -> Result:
    if result.status != "running":
        return await regressions.gate(store, result)
    if result.kind != "drill":
        return result.model_copy(update={"runs": (await store.results(parent=result.run_id))[::-1]})
    return judge(await store.history(result.run_id)) if (await store.control(result.run_id)).records else result
