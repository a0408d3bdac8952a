"""`trend`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    LabelFilter,
)
from drillyard.errors import Invalid
from drillyard.system.terminal import print_err, print_out


def trend(
    drill: Annotated[str, typer.Argument(metavar="NAME", help="The name of a drill or a suite, as `list` shows it.")],
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs on this target.")] = None,
    labels: LabelFilter = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Use the newest N runs.")] = 50,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Also write charts to this .html file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how a drill's results have changed from run to run.

    For each problem that the drill finds, it also shows the run in which the problem appeared.
    """
    from drillyard.cli import arguments
    from drillyard.cli.commands.database import with_store
    from drillyard.cli.views.json_output import print_json
    from drillyard.client import reports

    wanted = arguments.labels(labels or [])
    if output and output.suffix.lower() != ".html":
        raise Invalid(f"{output}: a trend is written as HTML, so the file name must end in .html")
    trends = with_store(lambda store: reports.read_trends(store, drill, target, wanted, limit))
    if output:
        from drillyard.report.html import trend_page

        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(trend_page(trends), encoding="utf-8")
        print_err(f"Trend: {output}")
    if as_json:
        print_json(trends)
    else:
        print_out([line for each in trends for line in ("", *each.lines())][1:])
