"""Plain output. What a command was asked for goes to stdout, and progress to stderr."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Shows control characters as escapes, so that a name or a reply cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_err(text: str) -> None:
    # A closed terminal or pipe must not abort a rollback that is being waited for.
    with suppress(OSError):
        print(escape_controls(text), file=sys.stderr, flush=True)


def print_out(lines: Iterable[str]) -> None:
    for line in lines:
        print(escape_controls(line))
    sys.stdout.flush()
