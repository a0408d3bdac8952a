"""`report`, `compare` and `trend`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from drillyard.cli import arguments
from drillyard.cli.views.outputs import show_json
from drillyard.client.queries import as_it_stands
from drillyard.client.session import evidence
from drillyard.errors import Invalid
from drillyard.evidence import members
from drillyard.evidence.store import Store
from drillyard.judge.comparison import compare
from drillyard.records.result import Result
from drillyard.report import changes, files
from drillyard.report.trend import trends
from drillyard.system.terminal import say, show


async def write_report(store: Store, result: Result, path: Path) -> None:
    histories = {drill.run_id: await store.history(drill.run_id) for drill in members.drills(result)}
    files.write(path, result, histories)


async def _result(store: Store, prefix: str) -> Result:
    result = await store.result(await store.find(prefix))
    if result is None:
        raise Invalid(f"run {prefix} has just been pruned")
    return await as_it_stands(store, result)


def report(prefix: str, path: Path) -> None:
    async def write() -> None:
        async with evidence(say) as store:
            await write_report(store, await _result(store, prefix), path)

    files.check_path(path)
    asyncio.run(write())
    say(f"Report: {path}")


def compare_runs(first: str, second: str, as_json: bool) -> int:
    async def read() -> tuple[Result, Result]:
        async with evidence(say) as store:
            return await _result(store, first), await _result(store, second)

    before, after = asyncio.run(read())
    comparison = compare(before, after)
    if as_json:
        show_json(comparison)
    else:
        show(changes.lines(comparison, before, after))
    return 1 if comparison.regressions and not comparison.not_comparable else 0


def trend(drill: str, target: str | None, labels: Sequence[str], limit: int, path: Path | None, as_json: bool) -> None:
    async def read() -> list[Result]:
        async with evidence(say) as store:
            return await store.results(drill=drill, target=target, labels=wanted, limit=limit)

    wanted = arguments.labels(labels)
    if path and path.suffix.lower() != ".html":
        raise Invalid(f"{path}: a trend's name ends in .html")
    found = trends(asyncio.run(read())[::-1])
    if not found:
        raise Invalid(f"no run of {drill} that matches has ended: `drillyard list` shows the runs")
    if path:
        from drillyard.report.html import trend_page

        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(trend_page(found), encoding="utf-8")
        say(f"Trend: {path}")
    if as_json:
        show_json(found)
    else:
        show([line for each in found for line in ("", *each.lines())][1:])
