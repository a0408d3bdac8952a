"""`up`, `down`, `ps`, `env`, `logs` and `sweep`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    Targets,
)
from drillyard.system.terminal import print_err, print_out


def up(target: Targets = None) -> None:
    """Start the local stack and keep it running.

    The local stack is Temporal, PostgreSQL, a worker and an injector on this machine.
    With --target, that target's links (proxies) and processes also stay up between drills.
    """
    import asyncio

    from drillyard.cli import arguments
    from drillyard.cli.signals import stop_on_signal
    from drillyard.cli.views.service_table import print_services
    from drillyard.client import stack_up

    targets = arguments.targets(target or [])

    async def start() -> stack_up.RunningStack:
        async with stop_on_signal():
            return await stack_up.up(targets, print_err)

    stack = asyncio.run(start())
    print_services(stack.services)
    for opened in stack.injector.targets:
        print_out(f"{opened.name}: link {link.name} listens on {link.listen}" for link in opened.links)


def down() -> None:
    """Stop the local stack and its drills, and undo every fault."""
    from drillyard.client import stack_down

    done = stack_down.down(print_err)
    print_err(f"The local stack in {done.home} {'has stopped' if done.was_up else 'is not running'}")
    _exit_if_any(done.leftovers)


def ps(as_json: Json = False) -> None:
    """List the local stack's processes."""
    import json
    from dataclasses import asdict

    from drillyard.cli.views.service_table import print_services
    from drillyard.settings import Settings
    from drillyard.stack.home import Home
    from drillyard.stack.listing import running_services, unwatched_faults

    home = Home(Settings.read().home)
    services, leftovers = running_services(home), unwatched_faults(home)
    if as_json:
        print(json.dumps({"services": [asdict(service) for service in services], "leftovers": leftovers}))
    elif services:
        print_services(services)
    else:
        print_err(f"The local stack in {home.root} is not running")
    for leftover in leftovers:
        print_err(f"Warning: {leftover}. Run `drillyard sweep` to undo it.")


def env(as_json: Json = False) -> None:
    """Print the settings with which your own Temporal worker or client reaches the local stack.

    They include its passwords. To set them in a shell: eval "$(drillyard env)"
    """
    import json
    import shlex

    from drillyard.errors import Unavailable
    from drillyard.settings import Settings
    from drillyard.stack.home import Home
    from drillyard.stack.launching import service_settings

    home = Home(Settings.read().home)
    if not home.running("temporal"):
        raise Unavailable(f"the local stack in {home.root} is not running. Start it with `drillyard up`.")
    settings = service_settings(home, home.plan())
    lines = (f"export {name}={shlex.quote(value)}" for name, value in settings.items())
    print(json.dumps(settings) if as_json else "\n".join(lines))


def logs(
    service: Annotated[
        str | None,
        typer.Argument(
            metavar="[SERVICE]",
            help="A name from `drillyard ps`, a target's name, or TARGET/PROCESS. The default is every service.",
        ),
    ] = None,
    lines: Annotated[
        int, typer.Option("-n", "--lines", min=0, max=10**9, metavar="N", help="Print the last N lines of each log.")
    ] = 50,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Keep printing new lines, until Ctrl-C.")] = False,
) -> None:
    """Print the logs of the local stack, or of the processes that it started for a target."""
    from contextlib import suppress

    from drillyard.settings import Settings
    from drillyard.stack import logs
    from drillyard.stack.home import Home

    found = logs.find(Home(Settings.read().home), service)
    width = max(map(len, found))
    with suppress(KeyboardInterrupt):
        for name, line in logs.read(found, lines, follow=follow):
            print_out([f"{name:{width}} | {line}" if len(found) > 1 else line])


def sweep(target: Targets = None) -> None:
    """Undo any faults that are left on this host.

    With --target, also remove the Chaos Mesh and Litmus objects that any run made for that target.
    Exits 4 if some cannot be undone.
    """
    from drillyard.cli import arguments
    from drillyard.client import stack_down

    _exit_if_any(stack_down.sweep(arguments.targets(target or [])))
    print_err("No fault is left")


def _exit_if_any(leftovers: list[str]) -> None:
    for leftover in leftovers:
        print_err(f"Could not undo a fault: {leftover}")
    if leftovers:
        print_err("Fix the cause, then run `drillyard sweep` to try again.")
        raise typer.Exit(4)
