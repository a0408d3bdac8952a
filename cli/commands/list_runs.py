"""`list`."""

from typing import Annotated, Literal

import typer

from drillyard.cli.commands.options import (
    Json,
    LabelFilter,
)
from drillyard.system.terminal import print_err


def list_runs(
    drill: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this drill.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs on this target.")] = None,
    verdict: Annotated[
        Literal["pass", "fail", "inconclusive", "refused"] | None, typer.Option(help="Only runs with this verdict.")
    ] = None,
    labels: LabelFilter = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only runs started since this date, time, or age such as 7d.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only runs started before this. A date includes that day.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="List at most this many runs.")] = 50,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from drillyard.cli import arguments
    from drillyard.cli.commands.database import with_store
    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.results import print_run_table
    from drillyard.client import queries

    first = None if since is None else arguments.moment("--since", since, ahead=False)
    last = None if until is None else arguments.moment("--until", until, ahead=False, end_of_day=True)
    wanted = queries.RunFilter(drill, target, verdict, arguments.labels(labels or []), first, last)
    results = with_store(lambda store: queries.list_runs(store, wanted, limit + 1))
    if as_json:
        print_json(results[:limit])
    elif results:
        print_run_table(results[:limit])
    else:
        print_err("No runs were found.")
    if len(results) > limit:
        print_err(f"Only the newest {limit} runs are listed. Raise --limit to see more.")
