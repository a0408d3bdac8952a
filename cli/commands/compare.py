"""`compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
)
from drillyard.system.terminal import print_out

if TYPE_CHECKING:
    from drillyard.evidence.store import Store
    from drillyard.records.result import Result


def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="The run from before your change.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The run from after it.")],
    as_json: Json = False,
) -> None:
    """Compare two runs. Exits 1 if run B is worse than run A."""
    from drillyard.cli.commands.database import with_store
    from drillyard.cli.views.json_output import print_json
    from drillyard.client import queries
    from drillyard.judge.comparison import compare
    from drillyard.report import changes

    async def read(store: "Store") -> list["Result"]:
        return [await queries.current_result(store, run) for run in (before, after)]

    first, second = with_store(read)
    comparison = compare(first, second)
    if as_json:
        print_json(comparison)
    else:
        print_out(changes.lines(comparison, first, second))
    raise typer.Exit(1 if comparison.regressions and not comparison.not_comparable else 0)
