"""Commands that read runs."""

from typing import Annotated, Literal

import typer

from drillyard.cli.commands.options import Json, Junit, Labels, Report, RunId, Summary


def list_runs(
    drill: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this drill.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs on this target.")] = None,
    verdict: Annotated[
        Literal["pass", "fail", "inconclusive", "refused"] | None, typer.Option(help="Only runs with this verdict.")
    ] = None,
    labels: Labels = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="A date, a time, or an age such as 7d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise. A date counts to its end.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="At most this many.")] = 50,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from drillyard.cli import arguments
    from drillyard.client import queries

    first = None if since is None else arguments.moment("--since", since, ahead=False)
    last = None if until is None else arguments.moment("--until", until, ahead=False, end_of_day=True)
    wanted = queries.Filter(drill, target, verdict, arguments.labels(labels or []), first, last)
    queries.list_runs(wanted, limit, as_json)


def show(
    run: RunId,
    job: Annotated[str | None, typer.Option(metavar="ID", help="Tell this job's story instead.")] = None,
    as_json: Json = False,
) -> None:
    """Print a run's result."""

    from drillyard.client import queries

    queries.show_run(run, job, as_json)


def watch(
    run: RunId, as_json: Json = False, junit: Junit = None, summary: Summary = None, report: Report = None
) -> None:
    """Follow a run to its end, and exit with its verdict."""
    from drillyard.cli import running
    from drillyard.cli.views import outputs

    raise typer.Exit(running.watch(run, outputs.Outputs(as_json, junit, summary, report)))


def register(app: typer.Typer) -> None:
    app.command("list")(list_runs)
    app.command()(show)
    app.command()(watch)
