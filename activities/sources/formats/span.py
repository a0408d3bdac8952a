"""One span of a recorded trace, whatever wrote it."""

from typing import NamedTuple

from pydantic import JsonValue

KINDS = ("", "internal", "server", "client", "producer", "consumer")
"""By the number that OpenTelemetry gives each."""


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    name: str
    kind: str
    """In its writer's spelling, such as SPAN_KIND_SERVER."""
    start: JsonValue
    attributes: dict[str, JsonValue]
    """Its own, over those of its resource."""

    @property
    def is_root(self) -> bool:
        return not self.parent.strip("0")

    @property
    def receives(self) -> bool:
        return self.kind.lower().endswith(("server", "consumer"))

    @property
    def sends(self) -> bool:
        return self.kind.lower().endswith(("client", "producer"))
