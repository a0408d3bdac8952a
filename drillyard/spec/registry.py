"""The targets that may be drilled from this host, each with the values of its `${NAME}` variables."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.spec import secrets, variables
from drillyard.spec.masking import mask, mask_value
from drillyard.spec.messages import explain
from drillyard.spec.model import Model, dotted
from drillyard.spec.target import LIVE, Origin, Target
from drillyard.system import files

_HOW_TO_REGISTER = "Start both the Drillyard worker and the injector with --target and this target's file"


class Registered(Model):
    declared: Target
    """As written, with passwords masked: the form that is digested and recorded."""
    live: Target = Field(repr=False)
    """With every variable filled in. Never record it."""
    secrets: tuple[str, ...] = Field(repr=False)
    environment: dict[str, str] | None = Field(default=None, repr=False)
    """The environment of the shell that started the run, if the target's programs are to get it."""

    def scrub(self, text: str) -> str:
        """Replaces each secret in the text with ***, so that the text can be recorded."""
        return mask(text, self.secrets)

    def scrub_value(self, value: JsonValue) -> JsonValue:
        return mask_value(value, self.scrub)

    def scrub_value_text(self, text: str) -> str:
        """For a value that is compared with the target's own text, which is recorded unmasked anyway."""
        return text if text in self._spelled_out else self.scrub(text)

    @cached_property
    def _spelled_out(self) -> set[str]:
        return set(variables.strings(self.declared.model_dump(mode="json", exclude_defaults=True))) - set(self.secrets)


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
            raise Invalid(mask(problem, hidden)) from None
        return Registered(declared=declared, live=live, secrets=hidden)


class _Own(Model):
    """A run's or a schedule's own copy of a target."""

    entry: _Entry
    origin: Origin | None
    supplied: list[str]
    """The variables that the local stack provides. Its ports can change when it restarts."""
    environment: dict[str, str] | None = None

    def registered(self, latest: Mapping[str, str]) -> Registered:
        values = self.entry.variables
        current = {name: latest[name] for name in self.supplied if name in latest and name in values}
        found = self.entry.model_copy(update={"variables": values | current}).registered()
        more = [value for name, value in (self.environment or {}).items() if secrets.looks_secret(name, value)]
        hidden = secrets.spellings([*found.secrets, *more])
        return Registered(declared=found.declared, live=found.live, secrets=hidden, environment=self.environment)


class _Owned(Model):
    targets: dict[str, _Own]
    """By reference."""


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


def _storable(environment: Mapping[str, str]) -> dict[str, str]:
    """Leaves out variables that are not valid text, which JSON cannot hold."""
    return {name: value for name, value in environment.items() if not re.search("[\ud800-\udfff]", name + value)}


def resolve(target: Target, environment: Mapping[str, str]) -> Registered:
    """What a registry would give back for this target, with nothing written."""
    return _entry(target, environment, for_injector=False).registered()


def schedule_owner(name: str) -> str:
    return f"schedule {name}"


def _owners(run_id: str) -> Iterator[str]:
    """The run, the groups that it is a member of, and the schedule that fired it."""
    yield run_id
    while member := re.fullmatch(r"(.+)\.\d+", run_id):
        yield (run_id := member[1])
    if firing := re.fullmatch(r"(.+)-\d{8}-\d{6}-[0-9a-f]{4}", run_id):
        yield schedule_owner(firing[1])


class Registry:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, target: Target, environment: Mapping[str, str], *, for_injector: bool = False) -> None:
        """With `for_injector`, the variables of the target's `injector` section need not be set."""
        entry = _entry(target, environment, for_injector)
        entry.registered()
        for name in (target.reference, target.name):
            self._write(self._folder / f"{name}.json", entry)

    def keep_for(
        self, owner: str, targets: Sequence[tuple[Target, Mapping[str, str]]], supplied: Collection[str]
    ) -> None:
        """Gives a run or a schedule its own copy of each target's values, which no later `put` changes."""
        own = {
            target.reference: _Own(
                entry=_entry(target, values, False),
                origin=target.origin,
                supplied=sorted(supplied),
                environment=_storable(values) if target.runs_the_users_command else None,
            )
            for target, values in targets
        }
        self._write(self._owner_file(owner), _Owned(targets=own))

    def replace_for(self, run_id: str, reference: str, target: Target) -> Registered:
        """Gives a run a newer version of its target, with the values that it had for the older."""
        own = self._own(reference, run_id)
        assert own is not None
        self.keep_for(run_id, [(target, (own.environment or {}) | own.entry.variables)], own.supplied)
        return self.get(target.reference, run_id)

    def forget(self, owner: str) -> None:
        self._owner_file(owner).unlink(missing_ok=True)

    def origin(self, reference: str, run_id: str) -> Origin | None:
        own = self._own(reference, run_id)
        return own.origin if own else None

    def get(self, reference: str, run_id: str | None = None) -> Registered:
        """`reference` is `NAME@DIGEST`, or `NAME` for the one last put. A run gets its own copy, if it has one."""
        found = re.fullmatch(r"([A-Za-z0-9_-]{1,63})(@[0-9a-f]{64})?", reference)
        if not found or not (self._folder / f"{found[1]}.json").exists():
            raise Refused(f"target {reference.partition('@')[0]} is not registered here. {_HOW_TO_REGISTER}")
        if run_id and (own := self._own(reference, run_id)):
            return own.registered(self._read(found[1]).variables)
        if not (self._folder / f"{reference}.json").exists():
            raise Refused(
                f"the drill's version of target {found[1]} is not registered here: the two target files differ. "
                "Give the drill, the worker and the injector the same target file"
            )
        return self._read(reference).registered()

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json") if "@" not in path.stem)

    def _read(self, reference: str) -> _Entry:
        return _Entry.model_validate_json((self._folder / f"{reference}.json").read_bytes())

    def _own(self, reference: str, run_id: str) -> _Own | None:
        for path in map(self._owner_file, _owners(run_id)):
            try:
                targets = _Owned.model_validate_json(path.read_bytes()).targets
            except FileNotFoundError:
                continue
            if reference in targets:
                return targets[reference]
        return None

    def _owner_file(self, owner: str) -> Path:
        return self._folder / "owned" / f"{hashlib.sha256(owner.encode()).hexdigest()[:32]}.json"

    def _write(self, path: Path, content: Model) -> None:
        try:
            for folder in (self._folder, path.parent):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            files.write(path, content.model_dump_json())
        except OSError as error:
            raise Unavailable(f"cannot register a target in {self._folder}: {error.strerror}") from None
