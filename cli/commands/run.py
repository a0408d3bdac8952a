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
    from drillyard.cli.views import side_by_side

    raise typer.Exit(side_by_side.demo(report, seed, as_json))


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
    from dataclasses import replace

    from drillyard.cli import arguments, running
    from drillyard.cli.views import outputs
    from drillyard.client import regressions, submissions

    order = replace(
        submissions.Order.read(drill, target, overrides or []),
        seed=seed,
        repeat=repeat,
        labels=arguments.labels(labels or []) | (regressions.LABEL if no_regression else {}),
        authorizations=submissions.read_authorizations(authorization or []),
    )
    raise typer.Exit(running.run(order, run_id, outputs.Outputs(as_json, junit, summary, report), detach=detach))


def validate(
    drill: DrillSource, target: TargetSource = None, overrides: Overrides = None, as_json: Json = False
) -> None:
    """Check a drill and print its plan. Starts nothing."""
    from drillyard.client import validation

    validation.validate(drill, target, overrides or [], as_json)


def stop(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Stop every run, and refuse new ones.")] = False,
    as_json: Json = False,
) -> None:
    """Stop a run, or all of them, and wait for the rollback."""
    if everything == bool(run):
        raise typer.BadParameter("give either RUN or --all")
    from drillyard.client import stopping

    raise typer.Exit(stopping.stop(run, as_json) if run else stopping.stop_all(as_json))


def resume(
    everything: Annotated[bool, typer.Option("--all", help="Undo `stop --all`.")] = False, as_json: Json = False
) -> None:
    """Allow drills again after `stop --all`."""
    if not everything:
        raise typer.BadParameter("give --all; one stopped run cannot be resumed, only run again")
    from drillyard.client import stopping

    stopping.resume(as_json)


def authorize(
    drill: Annotated[str | None, typer.Argument(metavar="DRILL", help="The drill or suite, as it will run.")] = None,
    target: TargetSource = None,
    overrides: Overrides = None,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who answers for it.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is run in production.")] = None,
    expires: Annotated[str | None, typer.Option(metavar="WHEN", help="A date, a time, or a span such as 4h.")] = None,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The signing key, made if missing; by default in DRILLYARD_HOME."),
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="By default, stdout.")] = None,
    public_key: Annotated[
        bool, typer.Option("--public-key", help="Only print the key that a target's `authorizers` must list.")
    ] = False,
) -> None:
    """Sign leave for one exact drill on one production target."""
    from drillyard.cli import arguments
    from drillyard.client import authorizations
    from drillyard.loading.files import load

    if public_key:
        authorizations.print_key(key)
        return
    if not (drill and owner and reason and expires):
        raise typer.BadParameter("an authorization needs DRILL, --owner, --reason and --expires")
    subject = load(drill, target=target, overrides=overrides or [])
    until = arguments.moment("--expires", expires, ahead=True, end_of_day=True)
    authorizations.authorize(subject, owner, reason, until, authorizations.key_file(key), output)


def register(app: typer.Typer) -> None:
    for command in (demo, run, validate, stop, resume, authorize):
        app.command()(command)
