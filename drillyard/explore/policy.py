"""Which targets may be explored."""

from drillyard.errors import Refused
from drillyard.spec.target import Target


def refuse_production(target: Target) -> None:
    if target.environment == "production":
        raise Refused(
            f"target {target.name} is production, where each exact drill needs an authorization, "
            "and an exploration makes its drills up as it goes: explore a staging copy"
        )
