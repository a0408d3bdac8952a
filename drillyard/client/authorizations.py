"""Signs authorizations for drills on production targets."""

from datetime import UTC, datetime
from pathlib import Path

from drillyard.client.submissions import refuse_if_any, with_targets
from drillyard.errors import Invalid, Refused
from drillyard.report import words
from drillyard.settings import Settings
from drillyard.spec.authorization import Authorization, public_key, sign
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import standing_objections
from drillyard.spec.target import Target


def default_key_file() -> Path:
    return Settings.read().home.expanduser() / "authorizer.pem"


def authorize(subject: Drill | Suite, owner: str, reason: str, expires: datetime, key: Path) -> list[Authorization]:
    """Returns one authorization for each drill."""
    if expires <= datetime.now(UTC):
        raise Invalid(f"--expires: {words.timestamp(expires)} has passed. Give a time in the future.")
    signed = []
    for drill, target in with_targets(subject):
        _check(drill, target, public_key(key))
        signed.append(sign(drill, owner=owner, reason=reason, expires=expires, key_file=key))
    return signed


def _check(drill: Drill, target: Target, key: str) -> None:
    """Nothing is signed that the injector would refuse."""
    refuse_if_any(drill, target, standing_objections(drill, target))
    if target.environment == "production" and key not in target.authorizers:
        raise Refused(
            f"target {target.name} does not list your public key, so it would not accept your authorization. "
            "Ask its owner to add this line to the target file:\n"
            f'authorizers: ["{key}"]'
        )
