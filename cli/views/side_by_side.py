"""`demo`: one drill on both profiles of the reference mesh."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from drillyard.cli.views.outputs import Outputs, show_json
from drillyard.client import starting
from drillyard.client.reports import write_report
from drillyard.client.runs import new_run_id
from drillyard.client.session import session
from drillyard.client.stop_requests import stop_requests
from drillyard.client.submissions import Order
from drillyard.judge.groups import suite
from drillyard.records.result import Result
from drillyard.report import text, words
from drillyard.report.tables import Cell, Table
from drillyard.system.terminal import say, show

_PROFILES = {
    "procurement-naive": "waits for each checkpoint on the handoff path, has fixed timeouts, and retries blindly",
    "procurement": "checkpoints in the background, hedges within a retry budget, and passes its deadline on",
}


def demo(report: Path | None, seed: int | None, as_json: bool) -> int:
    Outputs(report=report).prepare()
    seed = secrets.randbelow(10**9) if seed is None else seed
    orders = [replace(Order.read("demo", profile, []), seed=seed) for profile in _PROFILES]
    return asyncio.run(_demo(orders, report, as_json))


async def _demo(orders: Sequence[Order], report: Path | None, as_json: bool) -> int:
    name, results = f"demo-{new_run_id()}", list[Result]()
    async with stop_requests() as asked, session(say=say) as place:
        for number, (order, (profile, design)) in enumerate(zip(orders, _PROFILES.items(), strict=True), 1):
            say(f"\n{number} of {len(orders)}: {profile}, which {design}.")
            run_id = await starting.start(place, order, f"{name}-{profile}", asked)
            results.append(await starting.conclude(place, run_id, asked))
            if asked.stop.is_set() or results[-1].cleanup == "unconfirmed":
                break
        both = suite(name, "demo", results)
        if as_json:
            show_json(results)
        else:
            show(_side_by_side(results))
        if any(result.status == "finished" and result.verdict == "inconclusive" for result in results):
            say("The mesh needs most of two cores. If this machine was busy, try again when it is quiet.")
        report = report or place.settings.home.expanduser() / "reports" / f"{name}.html"
        report.parent.mkdir(parents=True, exist_ok=True)
        await write_report(place.store, both, report)
        if as_json:
            say(f"Report: {report}")
        else:
            show(["", f"Report: {report}"])
    return _exit_code(results)


def _exit_code(results: Sequence[Result]) -> int:
    """The naive mesh is expected to fail, so the verdicts do not count: only that both were drilled."""
    if worst := {result.exit_code for result in results} & {2, 4}:
        return max(worst)
    drilled = [each for each in results if each.status == "finished" and any(stage.attempts for stage in each.stages)]
    return 0 if len(drilled) == len(_PROFILES) else 3


def _figures(result: Result) -> dict[str, str]:
    figures = {}
    for phase, summary in (("baseline", result.baseline), ("under faults", next(iter(result.stages), None))):
        figures[f"{phase}: orders done in time"] = (
            f"{words.share(summary.success_rate)} of {summary.jobs}" if summary and summary.jobs else words.NOTHING
        )
        figures[f"{phase}: p50"] = words.seconds(summary.p50 if summary else None)
        figures[f"{phase}: p95"] = words.seconds(summary.p95 if summary else None)
    figures["recovery"] = words.seconds(result.stages[0].recovery_time if result.stages else None)
    for label, kind in (("duplicated", "duplicates"), ("lost", "omissions"), ("half done", "partial")):
        figures[f"orders {label}"] = str(result.effects.counts.get(kind, words.NOTHING))
    return figures | {"cleanup": result.cleanup, "verdict": words.marked(words.verdict(result))}


def _side_by_side(results: Sequence[Result]) -> Iterator[str]:
    columns = [_figures(result) for result in results]
    rows = [[Cell(label), *(Cell(column[label]) for column in columns)] for label in columns[0]]
    yield ""
    yield from text.columns(Table(["", *(result.target for result in results)], rows))
    for result in results:
        yield ""
        yield f"{result.target} {_PROFILES[result.target]}."
        yield f"  {words.verdict(result).upper()}: {result.reason}"
        yield from (f"  - {finding.text}" for finding in result.findings[:4] if finding.text not in result.reason)
        if result.cleanup == "unconfirmed":
            yield f"  {words.cleanup(result)}"
        yield f"  drillyard show {result.run_id}"
