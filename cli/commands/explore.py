"""`explore`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands import program_options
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
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET | -- COMMAND...", help="A target file or a built-in target's name, or a program to run."
        ),
    ],
    url: program_options.Url = None,
    body: program_options.Body = None,
    allow: program_options.Allow = None,
    ca_file: program_options.CaFile = None,
    effects: program_options.Effects = None,
    reads: program_options.Reads = None,
    rerun: program_options.Rerun = False,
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
    max_spend: Annotated[
        str | None,
        typer.Option(
            metavar="'$N'", help="Stop once calls to models have cost this much. Without --drill, the default is $1."
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Send every call to the model, and reuse no recorded reply.")
    ] = False,
    overrides: Overrides = None,
    seed: Seed = None,
    run_id: NewRunId = None,
    labels: Labels = None,
    as_json: Json = False,
    junit: Junit = None,
    summary: Summary = None,
    report: Report = None,
) -> None:
    """Find what a program or a system does wrong when a call fails, without writing a drill.

    It watches the calls that a job makes, and tries faults such as a lost reply or a crash at each call.
    For a program, give its command after --, as in: drillyard explore -- python app.py "order {job_id}"

    With --drill and --vary, it searches for the level of one fault at which that drill starts to fail.
    """
    typed, targets, command = program_options.split_at_dashes(words)
    if len(targets) != (0 if command else 1):
        raise typer.BadParameter("give one target, or a program after --, as in: drillyard explore -- python app.py")
    if bool(drill) != bool(vary) or (drill and command):
        raise typer.BadParameter("a search for the breaking point needs a target, and both --drill and --vary")
    if not command and any((url, body, allow, ca_file, effects, reads, rerun)):
        options = "--url, --body, --allow, --ca-file, --effect, --read and --rerun"
        raise typer.BadParameter(f"{options} describe a program after --. For a target, put them in its file.")
    import asyncio
    import os
    import shlex
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.outputs import Outputs
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import explorations, learning, starting
    from drillyard.client.following import follow
    from drillyard.client.programs import Program
    from drillyard.client.session import open_session
    from drillyard.client.submissions import Submission

    def read(target: str, first: learning.Learned | None = None) -> Submission:
        jobs_left = max_jobs and max(max_jobs - (first.runs if first else 0), 1)
        load = {"concurrency": concurrency, "deadline": deadline, "max_jobs": jobs_left, "max_spend": max_spend}
        changes = [*(f"load.{name}={value}" for name, value in load.items() if value), *(overrides or [])]
        start = shared.model_copy(update={"spent": first and first.spent})
        submission = replace(explorations.read(target, drill, vary, budget, changes, start), seed=seed, labels=named)
        starting.check(submission, run_id or None)
        return submission

    named, outputs = arguments.labels(labels or []), Outputs(as_json, junit, summary, report)
    explorations.duration("--budget", budget)
    explorations.duration("--deadline", deadline or budget)
    if max_spend is not None:
        explorations.check_dollars("--max-spend", max_spend)
    shared = explorations.beginning(live=live)
    program = Program(command, url, body, allow or (), ca_file, effects or (), reads or (), rerun, typed)
    if command:
        program.check(os.environ)
    declared = None if command else read(targets[0])
    explorations.FindingsFolder(out, "").check_writable()
    outputs.prepare()

    async def start_and_follow() -> int:
        async with stop_on_signal() as stop, open_session(notify=print_err) as session:
            if declared:
                target, submission = targets[0], declared
            else:
                load = {"deadline": deadline or budget} | explorations.caps_in(max_spend, overrides or [])
                first = await learning.learn(session, program, load, shared.recording, stop, terminal_view, print_err)
                target = str(learning.save(first.target, out / "targets" / f"{program.name}.yaml"))
                print_err(f"What Drillyard learned about the program: {target}")
                submission = read(target, first)
            folder = explorations.FindingsFolder(out, target)
            result = await follow(session, await starting.start(session, submission, run_id, stop), stop, terminal_view)
            for saved in await folder.write(session.store, result):
                if saved.error:
                    print_err(f"drillyard: could not write the drill of run {saved.run_id}: {saved.error}")
                else:
                    print_err(f"To reproduce run {saved.run_id}: drillyard run {shlex.quote(str(saved.path))}")
            return await outputs.deliver(result, session.store)

    raise typer.Exit(asyncio.run(start_and_follow()))
