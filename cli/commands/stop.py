"""`stop` and `resume`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
)
from drillyard.system.terminal import print_err, print_out


def stop(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="A run's id, its first characters, or `latest`.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Stop every run, and refuse new ones until `resume --all`.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Stop one run or all runs, and wait until the faults are undone."""
    if everything == bool(run):
        raise typer.BadParameter("give either RUN or --all")
    import asyncio

    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.results import print_result
    from drillyard.client import stopping
    from drillyard.report import words

    if run:
        results = [asyncio.run(stopping.stop(run, print_err))]
        print_result(results[0], as_json)
    else:
        results = asyncio.run(stopping.stop_all(print_err))
        if as_json:
            print_json(results)
        else:
            print_out(f"{result.run_id}: {result.status}. {words.cleanup(result)}" for result in results)
        print_err("All drills are halted, including scheduled ones. To allow them again, run `drillyard resume --all`.")
    raise typer.Exit(4 if any(result.exit_code == 4 for result in results) else 0)


def resume(
    everything: Annotated[bool, typer.Option("--all", help="Undo `stop --all`. This option is required.")] = False,
    as_json: Json = False,
) -> None:
    """Allow drills again after `stop --all`."""
    if not everything:
        raise typer.BadParameter("give --all. A stopped run cannot be resumed; run its drill again instead.")
    import asyncio

    from drillyard.cli.views.json_output import print_json
    from drillyard.client import stopping

    asyncio.run(stopping.resume_all(print_err))
    if as_json:
        print_json({"halted": False})
    else:
        print_out(["Drills may run again."])
