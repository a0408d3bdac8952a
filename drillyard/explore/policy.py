"""Which targets may be explored."""

from drillyard.errors import Refused
from drillyard.spec.target import Target


def refuse_production(target: Target) -> None:
    if target.environment == "production":
        raise Refused(
            f"target {target.name} cannot be explored, because it is marked as production: every drill there needs "
            "its own signed authorization, and an exploration generates its drills as it runs; explore a staging copy"
        )
