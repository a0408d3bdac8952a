"""`worker` and `injector`, the two services that a team deploys."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Targets,
)
from drillyard.system.terminal import print_err


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def worker(
    target: Targets = None,
    health: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /healthz and /readyz at this address.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="IP:PORT", help="Serve /metrics for Prometheus at this address.")
    ] = None,
    grace: Annotated[
        str, typer.Option(metavar="DURATION", help="How long running steps get to finish after SIGTERM.")
    ] = "20s",
    log_format: Annotated[
        LogFormat, typer.Option(envvar="DRILLYARD_LOG_FORMAT", help="The format of the log on stderr.")
    ] = LogFormat.TEXT,
) -> None:
    """Start a worker, the service that runs queued drills.

    Give it every target that those drills use. It refuses a drill on a target that it does not know.
    """
    from drillyard.cli import arguments
    from drillyard.worker.service import Options, work

    options = Options(
        health=health and arguments.address("--health", health),
        metrics=metrics and arguments.address("--metrics", metrics),
        grace=arguments.duration("--grace", grace).total_seconds(),
        json_logs=log_format is LogFormat.JSON,
    )
    work(arguments.targets(target or []), options)


def injector(
    target: Annotated[
        list[str],
        typer.Option("--target", metavar="TARGET", help="A target file or a built-in target's name. Can be repeated."),
    ],
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where workers reach it. The default is 127.0.0.1, on the port in the target's injector.address, "
            "or else 7070.",
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve TLS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's PEM private key.")] = None,
) -> None:
    """Start an injector, the service that applies faults on a host.

    It runs the targets' links (proxies) and processes, and injects faults when a worker asks.
    """
    from drillyard.cli import arguments
    from drillyard.stack.standalone_injector import exec_injector

    targets = arguments.targets(target)
    exec_injector(targets, listen and arguments.address("--listen", listen), tls_cert, tls_key, print_err)
