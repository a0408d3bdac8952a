"""A reply that a link gives in the upstream's place."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Forged:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    streamed: bool = False
    ending: Literal["whole", "cut", "stall", "silence"] = "whole"
    """After the body, `cut` closes the connection, and `stall` keeps it open. `silence` sends nothing at all."""
    keep_alive: bytes = b""
    """Sent now and then during a stall."""
