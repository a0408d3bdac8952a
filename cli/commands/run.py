"""`run` and `watch`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    AuthorizationFiles,
    DrillSource,
    Json,
    Junit,
    Labels,
    NewRunId,
    NoRegression,
    Overrides,
    Report,
    RunId,
    Seed,
    Summary,
    TargetSource,
)
from drillyard.errors import Invalid
from drillyard.system.terminal import print_err, print_out


def run(
    drill: DrillSource,
    target: TargetSource = None,
    overrides: Overrides = None,
    repeat: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Run the drill N times, and judge the runs together.")
    ] = 1,
    seed: Seed = None,
    run_id: NewRunId = None,
    labels: Labels = None,
    authorization: AuthorizationFiles = None,
    no_regression: NoRegression = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Start the run, print its id, and return without waiting.")
    ] = False,
    as_json: Json = False,
    junit: Junit = None,
    summary: Summary = None,
    report: Report = None,
) -> None:
    """Run a drill or a suite of drills.

    The exit code gives the verdict. Ctrl-C stops the drill and undoes its faults.
    """
    import asyncio
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.outputs import Outputs
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import starting
    from drillyard.client.session import open_session
    from drillyard.client.submissions import Submission, read_authorizations
    from drillyard.records.requests import NO_REGRESSION

    submission = replace(
        Submission.read(drill, target, overrides or []),
        seed=seed,
        repeat=repeat,
        labels=arguments.labels(labels or []) | (NO_REGRESSION if no_regression else {}),
        authorizations=read_authorizations(authorization or []),
    )
    outputs = Outputs(as_json, junit, summary, report)
    if detach and outputs.files:
        raise Invalid(
            "--detach returns before there is a result to write. "
            "Give --junit, --summary and --report to `drillyard watch` instead."
        )
    starting.check(submission, run_id)
    outputs.prepare()

    async def start_and_follow() -> int:
        async with stop_on_signal() as stop, open_session(keep=detach, notify=print_err) as session:
            started = await starting.start(session, submission, run_id, stop)
            if not detach or stop.requested.is_set():
                result = await starting.final_result(session, started, stop, terminal_view)
                return await outputs.deliver(result, session.store)
            if as_json:
                print_json(await starting.result_so_far(session, started))
            else:
                print_out([started])
            stays = " The local stack keeps running until you run `drillyard down`." if session.local else ""
            print_err(f"To follow the run: `drillyard watch {started}`.{stays}")
            return 0

    raise typer.Exit(asyncio.run(start_and_follow()))


def watch(
    run: RunId, as_json: Json = False, junit: Junit = None, summary: Summary = None, report: Report = None
) -> None:
    """Follow a run until it ends.

    The exit code gives the verdict. Ctrl-C stops the drill itself, and undoes its faults.
    """
    import asyncio

    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.outputs import Outputs
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import starting
    from drillyard.client.session import open_evidence, open_session
    from drillyard.evidence import regressions

    outputs = Outputs(as_json, junit, summary, report)
    outputs.prepare()

    async def follow() -> int:
        async with open_evidence(print_err) as store:
            run_id = await store.find(run)
            if (result := await store.result(run_id)) and result.status != "running":
                return await outputs.deliver(await regressions.gate(store, result), store)
            async with stop_on_signal() as stop:
                stop.defer_cancellation()
                async with open_session(notify=print_err) as session:
                    result = await starting.final_result(session, run_id, stop, terminal_view)
                    return await outputs.deliver(result, session.store)

    raise typer.Exit(asyncio.run(follow()))
