"""`explore`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    Junit,
    Labels,
    NewRunId,
    Overrides,
    Report,
    Seed,
    Summary,
)
from drillyard.system.terminal import print_err


def explore(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A target file, or a built-in target's name.")],
    budget: Annotated[str, typer.Option(metavar="DURATION", help="Stop after this much time.")] = "10m",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write a drill that reproduces each problem found.")
    ] = Path("findings"),
    drill: Annotated[
        str | None,
        typer.Option("--drill", metavar="DRILL", help="Find the fault level at which this drill starts to fail."),
    ] = None,
    vary: Annotated[
        str | None,
        typer.Option(metavar="SETTING=MILD..HARSH", help="The setting and range to search, as in delay=50ms..2s."),
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run this many jobs at once. The default suits the machine.")
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="A job's time limit. The default is 30s, or five times a clean job."),
    ] = None,
    max_jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Send no more jobs than this in all.")
    ] = None,
    overrides: Overrides = None,
    seed: Seed = None,
    run_id: NewRunId = None,
    labels: Labels = None,
    as_json: Json = False,
    junit: Junit = None,
    summary: Summary = None,
    report: Report = None,
) -> None:
    """Find a target's weak points without writing a drill.

    It watches the calls that a job makes, and tries faults such as a lost reply or a crash at each call.
    With --drill and --vary, it searches for the level of one fault at which that drill starts to fail.
    """
    if bool(drill) != bool(vary):
        raise typer.BadParameter("a search for the breaking point needs both --drill and --vary")
    import asyncio
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.outputs import Outputs
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import explorations, starting
    from drillyard.client.following import follow
    from drillyard.client.session import open_session

    load = {"concurrency": concurrency, "deadline": deadline, "max_jobs": max_jobs}
    changes = [*(f"load.{name}={value}" for name, value in load.items() if value), *(overrides or [])]
    submission = replace(
        explorations.read(target, drill, vary, budget, changes),
        seed=seed,
        labels=arguments.labels(labels or []),
    )
    folder, outputs = explorations.FindingsFolder(out, target), Outputs(as_json, junit, summary, report)
    starting.check(submission, run_id or None)
    folder.check_writable()
    outputs.prepare()

    async def start_and_follow() -> int:
        async with stop_on_signal() as stop, open_session(notify=print_err) as session:
            result = await follow(session, await starting.start(session, submission, run_id, stop), stop, terminal_view)
            for saved in await folder.write(session.store, result):
                if saved.error:
                    print_err(f"drillyard: could not write the drill of run {saved.run_id}: {saved.error}")
                else:
                    print_err(f"Drill that reproduces run {saved.run_id}: {saved.path}")
            return await outputs.deliver(result, session.store)

    raise typer.Exit(asyncio.run(start_and_follow()))
