"""`ui`."""

from typing import Annotated

import typer

from drillyard.system.terminal import print_err, print_out


def ui(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The default is 7420. With 0, any free port.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond this machine, it needs DRILLYARD_UI_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Serve a dashboard of runs, explorations and schedules, and print its address."""
    import asyncio

    from drillyard.settings import UI_PORT
    from drillyard.web.server import serve

    def announce(address: str) -> None:
        print_err("The dashboard is at the address below. Ctrl-C ends it, and leaves any drill running.")
        print_out([address])

    asyncio.run(serve(host, UI_PORT if port is None else port, print_err, announce))
