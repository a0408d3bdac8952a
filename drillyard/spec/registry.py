"""The targets that may be drilled from this host, each with the values of its `${NAME}` variables."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.spec import secrets, variables
from drillyard.spec.messages import explain
from drillyard.spec.model import Model, dotted
from drillyard.spec.target import LIVE, Target
from drillyard.system import files

_HOW_TO_REGISTER = "Start both the Drillyard worker and the injector with --target and this target's file"


class Registered(Model):
    declared: Target
    """As written, with passwords masked: the form that is digested and recorded."""
    live: Target = Field(repr=False)
    """With every variable filled in. Never record it."""
    secrets: tuple[str, ...] = Field(repr=False)

    def scrub(self, text: str) -> str:
        """Replaces each secret in the text with ***, so that the text can be recorded."""
        return _scrub(text, self.secrets)

    def scrub_value(self, value: JsonValue) -> JsonValue:
        scrubbed: JsonValue = variables.map_strings(value, lambda _, text: self.scrub(text))
        return scrubbed


def _scrub(text: str, spellings: tuple[str, ...]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, "***")
    return text


class _Entry(Model):
    target: dict[str, JsonValue]
    folder: str | None
    variables: dict[str, str]
    for_injector: bool = False

    def registered(self) -> Registered:
        declared = Target.model_validate({**self.target, "folder": self.folder})
        hidden = secrets.spellings(value for name, value in self.variables.items() if variables.is_secret(name))
        content = variables.map_strings(self.target, lambda _, text: variables.expand(text, self.variables))
        if self.for_injector:
            content["injector"] = None
        try:
            live = Target.model_validate({**content, "folder": self.folder}, context=LIVE)
        except ValidationError as error:
            at, message = explain(error, Target, content)[0]
            problem = f"target {declared.name}: {dotted(at)}, after its variables were filled in: {message}"
            raise Invalid(_scrub(problem, hidden)) from None
        return Registered(declared=declared, live=live, secrets=hidden)


def _entry(target: Target, environment: Mapping[str, str], for_injector: bool) -> _Entry:
    missing = sorted(name for name in variables.needed(target, for_injector=for_injector) if not environment.get(name))
    if any(name.startswith(secrets.LITERAL) for name in missing):
        raise Invalid(
            f"target {target.name} is missing its passwords, because they are left out when a target is serialised. "
            "Load it from its file instead"
        )
    if missing:
        raise Invalid(f"target {target.name} needs environment variables that are unset or empty: {', '.join(missing)}")
    content = target.model_dump(mode="json")
    values = {name: environment[name] for name, _ in variables.mentioned(content) if environment.get(name)}
    return _Entry(target=content, folder=target.folder, variables=values | target.literals, for_injector=for_injector)


def resolve(target: Target, environment: Mapping[str, str]) -> Registered:
    """What a registry would give back for this target, with nothing written."""
    return _entry(target, environment, for_injector=False).registered()


class Registry:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, target: Target, environment: Mapping[str, str], *, for_injector: bool = False) -> None:
        """With `for_injector`, the variables of the target's `injector` section need not be set."""
        entry = _entry(target, environment, for_injector)
        entry.registered()
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            for name in (f"{target.name}@{target.digest}", target.name):
                files.write(self._folder / f"{name}.json", entry.model_dump_json())
        except OSError as error:
            raise Unavailable(f"cannot register target {target.name} in {self._folder}: {error.strerror}") from None

    def get(self, reference: str) -> Registered:
        """`reference` is `NAME@DIGEST`, or `NAME` for the one last put."""
        found = re.fullmatch(r"([A-Za-z0-9_-]{1,63})(@[0-9a-f]{64})?", reference)
        if not found or not (self._folder / f"{found[1]}.json").exists():
            raise Refused(f"target {reference.partition('@')[0]} is not registered here. {_HOW_TO_REGISTER}")
        path = self._folder / f"{reference}.json"
        if not path.exists():
            raise Refused(
                f"the drill's version of target {found[1]} is not registered here: the two target files differ. "
                "Give the drill, the worker and the injector the same target file"
            )
        return _Entry.model_validate_json(path.read_bytes()).registered()

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json") if "@" not in path.stem)
