"""`prune`."""

from typing import Annotated

import typer

from drillyard.system.terminal import print_out


def prune(
    before: Annotated[
        str, typer.Option("--older-than", "--before", metavar="WHEN", help="An age such as 90d, or a date.")
    ],
) -> None:
    """Delete old runs and their evidence.

    It keeps runs that are still running, and runs whose faults may not have been undone.
    """
    from drillyard.cli import arguments
    from drillyard.cli.commands.database import with_store
    from drillyard.client import queries

    moment = arguments.moment("--older-than", before, ahead=False)
    count = with_store(lambda store: queries.prune(store, moment))
    print_out([f"Deleted {count} {'run' if count == 1 else 'runs'} that began before {moment:%Y-%m-%d %H:%M} UTC"])
