"""`authorize`."""

from datetime import UTC, datetime
from pathlib import Path

from drillyard.client.submissions import with_targets
from drillyard.errors import Invalid, Refused
from drillyard.report import words
from drillyard.settings import Settings
from drillyard.spec.authorization import public_key, sign
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import standing_objections
from drillyard.spec.target import Target
from drillyard.system.terminal import say, show


def key_file(given: Path | None) -> Path:
    return given or Settings.read().home.expanduser() / "authorizer.pem"


def print_key(key: Path | None) -> None:
    show([public_key(key_file(key))])


def authorize(
    subject: Drill | Suite, owner: str, reason: str, expires: datetime, key: Path, output: Path | None
) -> None:
    if expires <= datetime.now(UTC):
        raise Invalid(f"--expires: {words.moment(expires)} has passed")
    lines = []
    for drill, target in with_targets(subject):
        _check(drill, target, public_key(key))
        lines.append(sign(drill, owner=owner, reason=reason, expires=expires, key_file=key).model_dump_json())
    if output:
        output.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    else:
        print(*lines, sep="\n")
    say(f"{owner} authorizes {subject.name} until {words.moment(expires)}. Any change to the drill or target voids it.")


def _check(drill: Drill, target: Target, key: str) -> None:
    """Signs nothing that the injector would refuse."""
    if objections := list(standing_objections(drill, target)):
        raise Refused(f"drill {drill.name} may not run on target {target.name}: {'; '.join(objections)}")
    if target.environment == "production" and key not in target.authorizers:
        raise Refused(
            f"target {target.name} does not list your key. Its owner must add this to the target file:\n"
            f'authorizers: ["{key}"]'
        )
