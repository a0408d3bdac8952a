"""`show`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    RunId,
)
from drillyard.system.terminal import print_out


def show(
    run: RunId,
    job: Annotated[str | None, typer.Option(metavar="ID", help="Print what happened to this one job instead.")] = None,
    as_json: Json = False,
) -> None:
    """Print a run's result."""
    from drillyard.cli.commands.database import with_store
    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.results import print_result
    from drillyard.client import queries

    if job is None:
        print_result(with_store(lambda store: queries.current_result(store, run)), as_json)
        return
    story = with_store(lambda store: queries.story_of_job(store, run, job))
    if as_json:
        print_json(story)
    else:
        print_out(story.lines())
