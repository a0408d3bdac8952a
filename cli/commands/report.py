"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drillyard.cli.commands.options import (
    RunId,
)
from drillyard.system.terminal import print_err

if TYPE_CHECKING:
    from drillyard.evidence.store import Store


def report(
    run: RunId,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write: .html, .md or .json.")
    ],
) -> None:
    """Write a run's report to a file."""
    from drillyard.cli.commands.database import with_store
    from drillyard.client import queries, reports
    from drillyard.report.files import check_path

    async def write(store: "Store") -> None:
        await reports.write_report(store, await queries.current_result(store, run), output)

    check_path(output)
    with_store(write)
    print_err(f"Report: {output}")
