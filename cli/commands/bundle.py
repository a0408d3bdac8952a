"""Commands that turn evidence into something to read, compare or hand over."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import Json, Labels, RunId


def report(
    run: RunId,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="Ends in .html, .md or .json.")],
) -> None:
    """Write the report of a drill or a suite."""
    from drillyard.client import reports

    reports.report(run, output)


def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="The run before the change.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The run after it.")],
    as_json: Json = False,
) -> None:
    """Compare two runs. Exits 1 if B has regressed."""

    from drillyard.client import reports

    raise typer.Exit(reports.compare_runs(before, after, as_json))


def trend(
    drill: Annotated[str, typer.Argument(metavar="NAME", help="The name of a drill or a suite, as `list` shows it.")],
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs on this target.")] = None,
    labels: Labels = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The newest N runs.")] = 50,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write charts: .html.")] = None,
    as_json: Json = False,
) -> None:
    """Show a drill over its runs, and since when each finding has been there."""

    from drillyard.client import reports

    reports.trend(drill, target, labels or [], limit, output, as_json)


def export(
    run: RunId, output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The zip file to write.")]
) -> None:
    """Write a run's drill, evidence and result as a bundle."""
    from drillyard.client import bundles

    bundles.export(run, output)


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="FILE", help="A bundle that `export` wrote.")],
    heads: Annotated[
        list[str] | None, typer.Option("--head", metavar="HASH", help="A chain's head, kept apart from the bundle.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a bundle's hash chain and judge it again, with no server. Exits 1 if anything disagrees."""

    from drillyard.client import bundles

    raise typer.Exit(bundles.verify(bundle, heads or [], as_json))


def register(app: typer.Typer) -> None:
    for command in (report, compare, trend, export, verify):
        app.command()(command)
