"""`mcp`."""

from typing import Annotated

import typer

from drillyard.errors import Invalid
from drillyard.system.terminal import print_err


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The command that starts the server.")],
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The link's `upstream`. The default is the name of the script or package."
        ),
    ] = None,
    link: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The link's `listen` address, if it has one.")
    ] = None,
) -> None:
    """Run an MCP server on stdio so that drills can reach its calls.

    Put `drillyard mcp --` in front of the server's command in your client's settings. Outside a drill, messages pass
    straight to the server. A target with `intercept` finds such servers without this.
    """
    import os
    import shutil

    from drillyard.spec import addresses
    from drillyard.targets.injector.intercept import wrapper
    from drillyard.targets.injector.intercept.relay import server_name

    if not shutil.which(command[0]):
        raise Invalid(f"cannot run {command[0]}: it is not a program in this folder or on PATH")
    try:
        address = addresses.split(addresses.check_address(link)) if link else None
    except ValueError as error:
        raise Invalid(f"--link: {error}") from None
    if name and name != server_name([name]):
        raise Invalid(f"--name: {name!r} is not a server's name. Use lower-case letters, digits and '-'.")
    name = name or server_name(command)
    if not address:
        print_err(
            f"drillyard mcp: drills reach this server through a link with `protocol: mcp-stdio, upstream: {name}`"
        )
    # The relay's threads may still wait on stdin, which would hold up a normal exit.
    os._exit(wrapper.serve(command, name, address))
