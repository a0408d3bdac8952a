"""What a person asks to have run, read and checked before any server is started."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from drillyard.errors import Invalid, Refused
from drillyard.loading.files import load_strictly
from drillyard.records.exploration import Exploration
from drillyard.records.requests import RunRequest
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.policy import admit
from drillyard.spec.target import Target


def with_targets(subject: Drill | Suite) -> list[tuple[Drill, Target]]:
    """Leaves out a drill that only names its target, which the worker checks instead."""
    drills = subject.drills if isinstance(subject, Suite) else [subject]
    return [(drill, drill.target) for drill in drills if isinstance(drill.target, Target)]


def refuse_if_any(drill: Drill, target: Target, objections: Iterable[str]) -> None:
    if reasons := "; ".join(objections):
        raise Refused(f"drill {drill.name} may not run on target {target.name}: {reasons}")


def read_authorizations(paths: Iterable[Path]) -> list[Authorization]:
    """A file holds one authorization a line: several, where a suite was signed."""
    found = []
    for path in paths:
        try:
            text = path.read_text(encoding="utf-8-sig")
            parts = [line for line in text.splitlines() if line.strip()]
            indented = len(parts) < 2 or parts[0].strip() == "{"
            found += [Authorization.model_validate_json(part) for part in ([text] if indented else parts)]
        except OSError as error:
            raise Invalid(f"{path}: {error.strerror}") from None
        except ValueError:
            raise Invalid(f"{path} is not an authorization file. Create one with `drillyard authorize`.") from None
    return found


@dataclass(frozen=True)
class Submission:
    """A drill or a suite, with the options that it is to run with."""

    subject: Drill | Suite
    seed: int | None = None
    repeat: int = 1
    labels: Mapping[str, str] = field(default_factory=dict)
    authorizations: Sequence[Authorization] = ()
    command: Sequence[str] = ()
    exploration: Exploration | None = None
    """If set, the drill is only the starting point of an exploration."""

    @classmethod
    def read(cls, source: str, target: str | None, overrides: Sequence[str]) -> "Submission":
        subject = load_strictly(source, target=target, overrides=overrides)
        command = ["run", source, *(["--target", target] if target else [])]
        secrets = {secret for _, each in with_targets(subject) for secret in each.literals.values()}
        for override in overrides:
            path, _, value = override.partition("=")
            command += ["--set", f"{path}=***" if any(secret in value for secret in secrets) else override]
        # A file's name need not be valid text, and a record must be.
        return cls(subject, command=[os.fsencode(word).decode(errors="replace") for word in command])

    def authorization_of(self, drill: Drill) -> Authorization | None:
        """The one that fits. If none does, any other, so that the refusal can say what is wrong with it."""
        return max(
            self.authorizations, key=lambda each: (each.drill_digest == drill.digest, each.expires), default=None
        )

    def admit(self) -> None:
        for drill, target in with_targets(self.subject):
            admit(drill, target, self.authorization_of(drill), datetime.now(UTC))

    def request(self) -> RunRequest:
        try:
            return RunRequest(
                drill=self.subject if isinstance(self.subject, Drill) else None,
                suite=self.subject if isinstance(self.subject, Suite) else None,
                repeat=self.repeat,
                seed=self.seed,
                labels=dict(self.labels),
                authorizations=list(self.authorizations),
                command=list(self.command),
                exploration=self.exploration,
            )
        except ValidationError as error:
            problem = error.errors()[0]
            raise Invalid(f"{'.'.join(map(str, problem['loc'])) or 'drill'}: {problem['msg']}") from None
