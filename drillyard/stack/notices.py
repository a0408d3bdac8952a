"""How a function that prints nothing tells its caller about progress."""

from collections.abc import Callable

Notify = Callable[[str], None]


def ignore(_text: str) -> None:
    """For callers that have nowhere to show progress."""
