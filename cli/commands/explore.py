"""The command that finds a target's weak points with no drill written."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import Json, Junit, Labels, Overrides, Report, Seed, Summary


def explore(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A target file, or a built-in target's name.")],
    budget: Annotated[str, typer.Option(metavar="DURATION", help="How long it may take.")] = "10m",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each finding's drill is written.")] = Path("findings"),
    drill: Annotated[
        str | None, typer.Option("--drill", metavar="DRILL", help="Search this drill for its breaking point.")
    ] = None,
    vary: Annotated[
        str | None, typer.Option(metavar="SETTING=MILD..HARSH", help="What to search, as in delay=50ms..2s.")
    ] = None,
    overrides: Overrides = None,
    seed: Seed = None,
    run_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The run's id. The same id attaches to the existing run.")
    ] = None,
    labels: Labels = None,
    as_json: Json = False,
    junit: Junit = None,
    summary: Summary = None,
    report: Report = None,
) -> None:
    """Try the failure matrix at each write of a target, or find a fault's breaking point."""
    if bool(drill) != bool(vary):
        raise typer.BadParameter("a search for the breaking point needs both --drill and --vary")
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.cli.views import outputs
    from drillyard.client import explorations

    order, exploration = explorations.read(target, drill, vary, budget, overrides or [])
    order = replace(order, seed=seed, labels=arguments.labels(labels or []))
    where = outputs.Outputs(as_json, junit, summary, report)
    raise typer.Exit(explorations.explore(order, exploration, run_id, explorations.Findings(out, target), where))


def register(app: typer.Typer) -> None:
    app.command()(explore)
