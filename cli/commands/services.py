"""Commands for the local stack, the two services, and their upkeep."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import Json


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


Targets = Annotated[
    list[str] | None, typer.Option("--target", metavar="TARGET", help="A target file or built-in name. Repeatable.")
]
Logs = Annotated[LogFormat, typer.Option(envvar="DRILLYARD_LOG_FORMAT", help="How to write the log, on stderr.")]


def up(target: Targets = None) -> None:
    """Start the local stack and keep it running, with any targets' links and processes."""
    from drillyard.client import stack_up

    stack_up.up(target or [])


def down() -> None:
    """Stop running drills, undo every fault, and stop the local stack."""
    from drillyard.client import stack_down

    raise typer.Exit(stack_down.down())


def ps(as_json: Json = False) -> None:
    """List the local stack's processes."""
    from drillyard.stack import listing

    listing.ps(as_json)


def worker(
    target: Targets = None,
    health: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve /healthz and /readyz.")] = None,
    metrics: Annotated[str | None, typer.Option(metavar="IP:PORT", help="Serve /metrics for Prometheus.")] = None,
    grace: Annotated[
        str, typer.Option(metavar="DURATION", help="How long steps under way may go on after SIGTERM.")
    ] = "20s",
    log_format: Logs = LogFormat.TEXT,
) -> None:
    """Run drills from the task queue, on the targets given."""
    from drillyard.cli import arguments
    from drillyard.stack import standalone_injector
    from drillyard.worker.service import Options, work

    options = Options(
        health=health and standalone_injector.address("--health", health),
        metrics=metrics and standalone_injector.address("--metrics", metrics),
        grace=arguments.duration("--grace", grace).total_seconds(),
        json_logs=log_format is LogFormat.JSON,
    )
    work(standalone_injector.targets(target or []), options)


def injector(
    target: Annotated[
        list[str], typer.Option("--target", metavar="TARGET", help="A target file or built-in name. Repeatable.")
    ],
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="By default loopback, on the port of the target's injector or 7070."),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain, to serve TLS.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its PEM private key.")] = None,
) -> None:
    """Serve the targets' links and processes on this host, and inject faults for workers."""

    from drillyard.stack import standalone_injector

    standalone_injector.injector(standalone_injector.targets(target), listen, tls_cert, tls_key)


def sweep() -> None:
    """Undo whatever faults are left on this host. Exits 4 if some remain."""

    from drillyard.client import stack_down

    raise typer.Exit(stack_down.sweep())


def prune(
    before: Annotated[
        str, typer.Option("--older-than", "--before", metavar="WHEN", help="An age, as in 90d, or a date.")
    ],
) -> None:
    """Delete the evidence of old runs that ended with their cleanup confirmed."""

    from drillyard.client import stack_up

    stack_up.prune(before)


def doctor(target: Targets = None, as_json: Json = False) -> None:
    """Check each connection, and say how to mend those that fail. Starts nothing."""
    from drillyard.client import doctor

    raise typer.Exit(doctor.doctor(target or [], as_json))


def register(app: typer.Typer) -> None:
    for command in (up, down, ps, worker, injector, sweep, prune, doctor):
        app.command()(command)
