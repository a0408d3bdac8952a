"""`init`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Force,
)
from drillyard.system.terminal import print_err, print_out


def init(
    url: Annotated[str, typer.Argument(metavar="URL", help="An endpoint that is safe to call ten times a second.")],
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to write the files.")] = Path(),
    body: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="POST this body instead of a GET. {job_id} in it becomes each request's id."),
    ] = None,
    force: Force = False,
) -> None:
    """Write a first target file and drill file for a URL.

    Both files have comments that explain them, and run without editing.
    """
    import shlex

    from drillyard.client import starters

    target, drill = starters.init(url, folder, body, force=force)
    print_out([f"Wrote {target} and {drill}."])
    print_err(f"Next: drillyard run {shlex.quote(str(drill))}")
