"""The `drillyard` command."""

import gc
import importlib
import io
import sys
import traceback
from typing import Annotated

import typer

from drillyard.errors import DrillyardError, Unavailable
from drillyard.system.terminal import say

# In the order of `--help`.
MODULES = [
    "run",
    "list_runs",
    "bundle",
    "schedule",
    "services",
    "init",
    "explore",
]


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
    """Chaos drills as durable Temporal workflows. Start with `drillyard demo`.

    Exit codes: 0 pass, 1 fail, 2 invalid or refused, 3 inconclusive, 4 cleanup unconfirmed.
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
    for name in MODULES:
        importlib.import_module(f"drillyard.cli.commands.{name}").register(app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and little garbage. At the default, collecting takes a fifth of the start-up.
    gc.set_threshold(50_000)
    try:
        build()(prog_name="drillyard")
    except DrillyardError as error:
        say(f"drillyard: {error}")
        sys.exit(3 if isinstance(error, Unavailable) else 2)
    except OSError as error:
        say(f"drillyard: {f'{error.filename}: {error.strerror}' if error.filename else error}")
        sys.exit(2 if error.filename else 3)
    except Exception:
        # Python's own exit code for a crash is 1, which a gate would read as a proved failure.
        say(traceback.format_exc())
        sys.exit(3)
    finally:
        gc.freeze()  # Spares the exit a walk through all of them.
