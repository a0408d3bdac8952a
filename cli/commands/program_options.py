"""The options that describe a program given after `--`, for `explore` and `init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The program is a server, and each job is one request to this URL."),
]
Body = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="POST this body instead of a GET. {job_id} in it becomes each request's id."),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", help="Let the program reach this host, where writes will be repeated. Repeatable."),
]
CaFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also trust these certificates in the hosts that it reaches.")
]
Effects = Annotated[
    list[str] | None,
    typer.Option("--effect", metavar="CALL", help="A call that must happen only once, as in 'POST /pay'. Repeatable."),
]
Reads = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="CALL", help="A call that changes nothing, as in 'POST /search'. Repeatable."),
]
Rerun = Annotated[bool, typer.Option("--rerun", help="Whatever starts the program runs it again after a crash.")]


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The arguments of `drillyard` before `--`, the positional ones among them, and the program's command."""
    if "--" not in sys.argv:
        return sys.argv[1:], words, []
    at = sys.argv.index("--")
    command = sys.argv[at + 1 :]
    own = words[: len(words) - len(command)]
    # `explore -- shop.yaml` has always named a target.
    if not own and len(command) == 1 and command[0].endswith((".yaml", ".yml", ".json")):
        return sys.argv[1:], words, []
    return sys.argv[1:at], own, command
