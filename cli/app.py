"""The table of commands, and the exit code for each kind of error."""

import gc
import io
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from drillyard.cli.commands import (
    authorize,
    bundle,
    compare,
    demo,
    doctor,
    examples,
    explore,
    init,
    list_runs,
    local_stack,
    mcp,
    prune,
    report,
    run,
    schedule,
    schema,
    services,
    show,
    stop,
    trend,
    ui,
    validate,
)
from drillyard.errors import DrillyardError, Unavailable
from drillyard.system.terminal import print_err

# Both are in the order of `--help`.
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "run": run.run,
    "validate": validate.validate,
    "stop": stop.stop,
    "resume": stop.resume,
    "authorize": authorize.authorize,
    "ui": ui.ui,
    "list": list_runs.list_runs,
    "show": show.show,
    "watch": run.watch,
    "report": report.report,
    "compare": compare.compare,
    "trend": trend.trend,
    "export": bundle.export,
    "verify": bundle.verify,
    "up": local_stack.up,
    "down": local_stack.down,
    "ps": local_stack.ps,
    "env": local_stack.env,
    "logs": local_stack.logs,
    "worker": services.worker,
    "injector": services.injector,
    "sweep": local_stack.sweep,
    "prune": prune.prune,
    "doctor": doctor.doctor,
    "init": init.init,
    "examples": examples.examples,
    "schema": schema.schema,
    "explore": explore.explore,
    "mcp": mcp.mcp,
}
_SCHEDULE_COMMANDS: dict[str, Callable[..., None]] = {
    "add": schedule.add,
    "list": schedule.list_schedules,
    "pause": schedule.pause,
    "resume": schedule.resume,
    "trigger": schedule.trigger,
    "remove": schedule.remove,
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"drillyard {version('drillyard')}")
        raise typer.Exit


def _drillyard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Drillyard injects faults into a system under load, and checks that the system copes.

    Start with `drillyard explore -- python app.py`, or with `drillyard demo`.

    Exit codes: 0 the drill passed; 1 it failed; 2 the input was invalid or a safety rule refused it;
    3 it proved neither a pass nor a failure; 4 a fault may still be in place.
    """


def build() -> typer.Typer:
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_drillyard)
    schedules = typer.Typer(help="Run drills at set times.", no_args_is_help=True, rich_markup_mode=None)
    for group, commands in ((app, _COMMANDS), (schedules, _SCHEDULE_COMMANDS)):
        for name, command in commands.items():
            group.command(name)(command)
    app.add_typer(schedules, name="schedule")
    return app


def run_command() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and little garbage. At the default, collecting takes a fifth of the start-up.
    gc.set_threshold(50_000)
    try:
        build()(prog_name="drillyard")
    except DrillyardError as error:
        print_err(f"drillyard: {error}")
        sys.exit(3 if isinstance(error, Unavailable) else 2)
    except OSError as error:
        print_err(f"drillyard: {f'{error.filename}: {error.strerror}' if error.filename else error}")
        sys.exit(2 if error.filename else 3)
    except Exception:
        # Python's own exit code for a crash is 1, which a gate would read as a proved failure.
        print_err(traceback.format_exc())
        sys.exit(3)
    finally:
        gc.freeze()  # Spares the exit a walk through all of them.
