"""`init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drillyard.cli.commands import program_options
from drillyard.cli.commands.options import Force
from drillyard.errors import Invalid
from drillyard.system.terminal import print_err, print_out

if TYPE_CHECKING:
    from drillyard.client.programs import Program

_PROGRAM_ENDS_WITHIN = "10m"


def init(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="URL | -- COMMAND...",
            help="An endpoint that is safe to call ten times a second, or a program to run once.",
        ),
    ] = None,
    compose: Annotated[
        Path | None, typer.Option("--compose", metavar="FILE", help="Describe this Compose file's containers.")
    ] = None,
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to write the files.")] = Path(),
    url: program_options.Url = None,
    body: program_options.Body = None,
    allow: program_options.Allow = None,
    ca_file: program_options.CaFile = None,
    effects: program_options.Effects = None,
    reads: program_options.Reads = None,
    rerun: program_options.Rerun = False,
    force: Force = False,
) -> None:
    """Write a first target file and drill file for a URL or a Compose file, or a target file for a program.

    The files have comments that explain them, and run without editing.
    """
    import shlex

    from drillyard.client import starters
    from drillyard.client.programs import Program

    typed, urls, command = program_options.split_at_dashes(words or [])
    if len(urls) + bool(command) + bool(compose) != 1:
        raise typer.BadParameter(
            "give one URL, --compose FILE, or a program after --, as in: drillyard init -- python app.py"
        )
    if command:
        program = Program(command, url, body, allow or (), ca_file, effects or (), reads or (), rerun, typed)
        print_out([f"Wrote {(target := _learn(program, folder / 'target.yaml', force))}."])
        print_err(f"Next: drillyard explore {shlex.quote(str(target))}")
        return
    if any((url and not compose, allow, ca_file, effects, reads, rerun)):
        raise typer.BadParameter("--url, --allow, --ca-file, --effect, --read and --rerun describe a program after --")
    if compose:
        target, drill = starters.init_from_compose(compose, folder, url, body, force=force)
    else:
        target, drill = starters.init(urls[0], folder, body, force=force)
    print_out([f"Wrote {target} and {drill}."])
    print_err(f"Next: drillyard run {shlex.quote(str(drill))}")


def _learn(program: "Program", path: Path, force: bool) -> Path:
    import asyncio
    import os

    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.progress import terminal_view
    from drillyard.client import learning
    from drillyard.client.session import open_session

    async def run_once() -> Path:
        async with stop_on_signal() as stop, open_session(notify=print_err) as session:
            load = {"deadline": _PROGRAM_ENDS_WITHIN}
            learned = await learning.learn(session, program, load, None, stop, terminal_view, print_err)
            return learning.save(learned.target, path, replace_it=True)

    program.check(os.environ)
    if os.path.lexists(path) and not force:
        raise Invalid(f"{path} exists. Write to another folder, or give --force to replace it.")
    return asyncio.run(run_once())
