"""`authorize`."""

from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Overrides,
    TargetSource,
)
from drillyard.system.terminal import print_err, print_out


def authorize(
    drill: Annotated[str | None, typer.Argument(metavar="DRILL", help="The drill or suite to authorize.")] = None,
    target: TargetSource = None,
    overrides: Overrides = None,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who is responsible for the drill.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is run in production.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A date, a time, or a duration from now, such as 4h.")
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The signing key, created if missing. The default is in DRILLYARD_HOME."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write to this file instead of stdout.")
    ] = None,
    public_key: Annotated[
        bool, typer.Option("--public-key", help="Only print your public key, for a target's `authorizers` list.")
    ] = False,
) -> None:
    """Sign an authorization to run a drill in production.

    It is valid only for this exact drill and target, so give the same --target and --set as you will give to `run`.
    """
    from drillyard.cli import arguments
    from drillyard.client import authorizations
    from drillyard.loading.files import load
    from drillyard.report import words
    from drillyard.spec.authorization import public_key as public_key_of

    key = key or authorizations.default_key_file()
    if public_key:
        print_out([public_key_of(key)])
        return
    if not (drill and owner and reason and expires):
        raise typer.BadParameter("an authorization needs DRILL, --owner, --reason and --expires")
    subject = load(drill, target=target, overrides=overrides or [])
    until = arguments.moment("--expires", expires, ahead=True, end_of_day=True)
    lines = [each.model_dump_json() for each in authorizations.authorize(subject, owner, reason, until, key)]
    if output:
        output.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    else:
        print(*lines, sep="\n")
    print_err(
        f"{owner} has authorized {subject.name} until {words.timestamp(until)}. "
        "If the drill or its target changes, you need a new authorization."
    )
