"""`demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    Seed,
)
from drillyard.system.terminal import print_err, print_out

if TYPE_CHECKING:
    from drillyard.client.submissions import Submission
    from drillyard.records.result import Result


def demo(
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the report. The default is in DRILLYARD_HOME.")
    ] = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Drill a fragile and a hardened version of a sample system.

    The sample is the reference mesh, a procurement system of 24 agents that comes with Drillyard.
    """
    import asyncio

    from drillyard.cli.views.outputs import Outputs
    from drillyard.client.demo import submissions

    Outputs(report=report).prepare()
    raise typer.Exit(_exit_code(asyncio.run(_demo(submissions(seed), report, as_json))))


async def _demo(submissions: dict[str, "Submission"], report: Path | None, as_json: bool) -> list["Result"]:
    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views import side_by_side
    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import starting
    from drillyard.client.demo import PROFILES, count_orders
    from drillyard.client.reports import write_report
    from drillyard.client.runs import new_run_id
    from drillyard.client.session import open_session
    from drillyard.judge.groups import suite

    name, results = f"demo-{new_run_id()}", []
    async with stop_on_signal() as stop, open_session(notify=print_err) as session:
        for number, (profile, submission) in enumerate(submissions.items(), 1):
            print_err(f"\nRun {number} of {len(submissions)}: {profile}, which {PROFILES[profile]}.")
            run_id = await starting.start(session, submission, f"{name}-{profile}", stop)
            results.append(await starting.final_result(session, run_id, stop, terminal_view))
            if stop.requested.is_set() or results[-1].cleanup == "unconfirmed":
                break
        if as_json:
            print_json(results)
        else:
            print_out(side_by_side.lines(results))
        if any(result.status == "finished" and result.verdict == "inconclusive" for result in results):
            print_err("The demo needs almost two CPU cores. If this machine was busy, try again when it is idle.")
        conclusion = " ".join([side_by_side.conclusion(it, await count_orders(session.store, it)) for it in results])
        report = report or session.settings.home.expanduser() / "reports" / f"{name}.html"
        both = suite(name, "demo", results).model_copy(update={"reason": conclusion})
        await write_report(session.store, both, report)
        if as_json:
            print_err(f"{conclusion}\nReport: {report}")
        else:
            print_out(["", conclusion, f"Report: {report}"])
    return results


def _exit_code(results: list["Result"]) -> int:
    """The naive mesh is expected to fail, so the verdicts do not count: only that both were drilled."""
    from drillyard.client.demo import PROFILES

    if worst := {result.exit_code for result in results} & {2, 4}:
        return max(worst)
    drilled = [each for each in results if each.status == "finished" and any(stage.attempts for stage in each.stages)]
    return 0 if len(drilled) == len(PROFILES) else 3
