"""`examples`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Force,
    Json,
)
from drillyard.system.terminal import print_err, print_out


def examples(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The drill, suite or target to copy.")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="PATH", help="The file or folder to copy it to.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """List the built-in drills and targets, or copy one to edit."""
    import json
    from dataclasses import asdict

    from drillyard.client import starters

    if name is not None:
        files = starters.copy_example(name, out or Path(), force=force)
        print_out([json.dumps([str(path) for path in files])] if as_json else (f"Wrote {path}" for path in files))
        return
    found = starters.list_examples()
    if as_json:
        print(json.dumps([asdict(each) for each in found]))
        return
    width = max(len(each.name) for each in found)
    print_out(f"{each.name:{width}}  {each.kind:6}  {each.about}" for each in found)
    print_err("Run a drill with `drillyard run NAME`. To get a copy that you can edit, run `drillyard examples NAME`.")
