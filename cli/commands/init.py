"""First steps: `init`, `examples` and `schema`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import Json

Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]


class Kind(StrEnum):
    drill = "drill"
    target = "target"
    suite = "suite"


def init(
    url: Annotated[str, typer.Argument(metavar="URL", help="An endpoint that is safe to call ten times a second.")],
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to write the files.")] = Path(),
    body: Annotated[
        str | None, typer.Option(metavar="JSON", help="POST this in place of a GET. {job_id} in it names the job.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a commented target and drill that run as they are against URL."""
    from drillyard.client import starters

    starters.init(url, folder, body, force=force)


def examples(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The drill, suite or target to copy.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="PATH", help="A file, or a folder.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """List the built-in drills, suites and targets, or copy one out to adapt."""
    from drillyard.client import starters

    if name is None:
        starters.list_examples(as_json=as_json)
    else:
        starters.copy_example(name, out or Path(), force=force, as_json=as_json)


def schema(kind: Annotated[Kind, typer.Argument(help="The kind of file.")] = Kind.drill) -> None:
    """Print a file's JSON Schema, which gives an editor completion."""
    from drillyard.client import starters

    print(starters.schema_text(kind), end="")


def register(app: typer.Typer) -> None:
    for command in (init, examples, schema):
        app.command()(command)
