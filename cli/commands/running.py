"""Commands that start and stop drills."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    AuthorizationFiles,
    DrillSource,
    Json,
    Junit,
    Labels,
    Overrides,
    Report,
    Seed,
    Summary,
    TargetSource,
)


def demo(
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the report; by default under DRILLYARD_HOME.")
    ] = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Run one drill on the naive and the hardened reference mesh."""
    from drillyard.cli import demo

    raise typer.Exit(demo.demo(report, seed, as_json))


def run(
    drill: DrillSource,
    target: TargetSource = None,
    overrides: Overrides = None,
    repeat: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Run it N times and judge the spread between runs.")
    ] = 1,
    seed: Seed = None,
    run_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The run's id. The same id attaches to the existing run.")
    ] = None,
    labels: Labels = None,
    authorization: AuthorizationFiles = None,
    no_regression: Annotated[
        bool, typer.Option("--no-regression", help="Also fail if it is worse than the last passing run.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and leave it running.")] = False,
    as_json: Json = False,
    junit: Junit = None,
    summary: Summary = None,
    report: Report = None,
) -> None:
    """Run a drill or a suite, and exit with its verdict."""
    from drillyard.cli import outputs, running

    order = running.Order.read(drill, target, overrides or [], labels or [], authorization or [])
    raise typer.Exit(
        running.run(
            order.with_options(seed=seed, repeat=repeat, run_id=run_id, no_regression=no_regression),
            outputs.Outputs(as_json, junit, summary, report),
            detach=detach,
        )
    )


def validate(
    drill: DrillSource, target: TargetSource = None, overrides: Overrides = None, as_json: Json = False
) -> None:
    """Check a drill and print its plan. Starts nothing."""
    from drillyard.cli import planning

    planning.validate(drill, target, overrides or [], as_json)


def register(app: typer.Typer) -> None:
    for command in (demo, run, validate):
        app.command()(command)
