"""`compare`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import Json
from drillyard.system.terminal import print_out


def compare(
    before: Annotated[str | None, typer.Argument(metavar="[A]", help="The run from before your change.")] = None,
    after: Annotated[str | None, typer.Argument(metavar="[B]", help="The run from after it.")] = None,
    as_json: Json = False,
) -> None:
    """Compare two runs. Exits 1 if run B is worse than run A.

    Given one run, it compares that run with the previous one of the same drill. Given none, it takes the latest.
    """
    from drillyard.cli.commands.database import with_store
    from drillyard.cli.views.json_output import print_json
    from drillyard.client import queries
    from drillyard.judge.comparison import compare
    from drillyard.report import changes

    if after is None:
        before, after = None, before or "latest"
    first, second = with_store(lambda store: queries.pair_to_compare(store, before, after))
    comparison = compare(first, second)
    if as_json:
        print_json(comparison)
    else:
        print_out(changes.lines(comparison, first, second))
    raise typer.Exit(1 if comparison.regressions and not comparison.not_comparable else 0)
