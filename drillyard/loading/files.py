"""Reads drill, suite and target files into models. Every error names the file, the line and the field."""

import os.path
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field, JsonValue, ValidationError

from drillyard.errors import Invalid
from drillyard.loading.document import Document
from drillyard.spec import validation
from drillyard.spec.drill import Drill, Load, Suite
from drillyard.spec.messages import explain, locate, nearest
from drillyard.spec.model import Location, Model, Title, dotted
from drillyard.spec.target import Origin, Target
from drillyard.spec.variables import mentioned

M = TypeVar("M", bound=Model)
_SUFFIXES = (".yaml", ".yml", ".json")


class SuiteFile(Model):
    """Several drills that run in order, with one verdict."""

    name: Title
    """The suite's name, shown in results and reports."""
    drills: Annotated[list[str | dict[str, JsonValue]], Field(min_length=1, max_length=100)]
    """Each is a path relative to this file, a built-in drill's name, or a drill written inline."""


@dataclass(frozen=True)
class _Override:
    path: list[str]
    value: str
    origin: str
    text: str

    @classmethod
    def parse(cls, text: str) -> "_Override":
        path, equals, value = text.partition("=")
        steps = re.sub(r"\[([^\]]*)\]", r".\1", path.strip()).split(".")
        if not equals or not all(steps):
            raise Invalid(f"--set {path}: write PATH=VALUE, as in load.rate=10/s or stages.0.duration=5s")
        return cls(steps, value, f"--set {path}", text)


def load(source: str | Path, *, target: str | Path | None = None, overrides: Sequence[str] = ()) -> Drill | Suite:
    """`source` is a file or a built-in name. In a suite, `target` and `overrides` apply to every drill."""
    return _load(source, target, overrides, strictly=False)


def load_strictly(
    source: str | Path, *, target: str | Path | None = None, overrides: Sequence[str] = ()
) -> Drill | Suite:
    """Also refuses a setting that would be ignored, which `load` accepts for the programs that rely on that."""
    return _load(source, target, overrides, strictly=True)


def _load(source: str | Path, target: str | Path | None, overrides: Sequence[str], *, strictly: bool) -> Drill | Suite:
    changes = [_Override.parse(text) for text in overrides]
    path = _find_drill(str(source), Path(), "")
    document = Document.read(path)
    if "drills" not in document.value:
        return _drill(document, path, (), target, changes, strictly)
    suite = _validate(SuiteFile, document)
    drills = []
    for index, entry in enumerate(suite.drills):
        at: Location = ("drills", index)
        member, file, where = document.part(at), path, document.describe(at, "") + ": "
        if isinstance(entry, str):
            file, at = _find_drill(entry, path.parent, where), ()
            member = Document.read(file)
        if "drills" in member.value:
            raise Invalid(f"{where}is a suite, but a suite can list only drills")
        drills.append(_drill(member, file, at, target, changes, strictly))
    return Suite(name=suite.name, drills=drills)


def load_target(source: str | Path, settings: Mapping[str, JsonValue] | None = None) -> Target:
    """`source` is a file, or the name of a built-in target, which alone takes `settings`."""
    document, file = _find_target(str(source), Path(), settings or {}, "")
    target = _target(document, file and file.parent, Origin(file=os.path.abspath(file)) if file else None)
    if problems := list(validation.target_problems(target, next(iter(target.traces), None))):
        raise document.invalid(problems)
    return target


def reload_target(origin: Origin) -> Target:
    """As its file has it now."""
    document = Document.read(Path(origin.file))
    try:
        document = document.part(origin.at) if origin.at else document
    except (LookupError, TypeError):
        raise Invalid(f"{origin.file} no longer has a target at {dotted(origin.at)}") from None
    if not isinstance(document.value, dict):
        raise Invalid(f"{origin.file} no longer has a target written at {dotted(origin.at)}")
    for change in map(_Override.parse, origin.overrides):
        document.override(change.path[1:], change.value, change.origin)
    return _target(document, Path(origin.file).parent, origin)


def _drill(
    document: Document, file: Path, at: Location, chosen: str | Path | None, changes: list[_Override], strictly: bool
) -> Drill:
    content = document.value
    if "stages" not in content and content.keys() & {"links", "processes", "job"}:
        advice = "Pass a drill file, and refer to this file in the drill's `target` or with --target"
        raise document.invalid([((), f"is a target file, not a drill. {advice}")])
    if chosen is not None:
        document.put(("target",), Document(str(chosen), {(): "--target"}))
        if os.path.isfile(chosen):
            # They were meant for the built-in target that this one replaces.
            content.pop("target_settings", None)
    inner = [change for change in changes if change.path[0] == "target" and change.path[1:]]
    for change in changes:
        if change not in inner:
            document.override(change.path, change.value, change.origin)
    named = content.get("target")
    inline = document.part(("target",)) if isinstance(named, dict) else None
    if inline:
        content["target"] = "inline"
    drill = _validate(Drill, document)
    if strictly and isinstance(drill.load, Load) and drill.load.replay and "rate" in drill.load.model_fields_set:
        # A replay that is chosen on the command line takes the place of the file's rate.
        rate, replay = (document.place(("load", key)).startswith("--") for key in ("rate", "replay"))
        if rate or not replay:
            problem = "cannot be used with `replay`, which sends jobs at the trace's own times: use its `speed`"
            raise document.invalid([(("load", "rate"), problem)])

    # A name from the command line is relative to the working directory, and one from a file to that file.
    typed = document.place(("target",)).startswith("--")
    base, where = Path() if typed else file.parent, document.place(("target",)) + ": "
    source, target_file = (
        (inline, None if typed else file)
        if inline
        else _find_target(drill.target_reference, base, drill.target_settings, where)
    )
    if inline and drill.target_settings:
        raise document.invalid(
            [(("target_settings",), "only a built-in target takes settings, and this target is written inline")]
        )
    for change in inner:
        source.override(change.path[1:], change.value, change.origin)
    place, overrides = (*at, "target") if inline else (), [change.text for change in inner]
    origin = Origin(file=os.path.abspath(target_file), at=place, overrides=overrides) if target_file else None
    target = _target(source, base if inline else target_file and target_file.parent, origin)

    problems = list(validation.problems(drill, target))
    if name := next(mentioned(content["stages"]), None):
        problem = f"${{{name[0]}}} cannot be used in a drill: environment variables work only in target files"
        problems.append((("stages",), problem))
    if in_target := [(at[1:], message) for at, message in problems if at[0] == "target"]:
        raise source.invalid(in_target)
    if problems:
        raise document.invalid(problems)
    return drill.model_copy(update={"target": target})


def _target(document: Document, folder: Path | None, origin: Origin | None) -> Target:
    if "stages" in document.value:
        raise document.invalid([((), "is a drill file, but a target file is needed here")])
    if internal := [((key,), "unknown key") for key in ("folder", "origin", "literals") if key in document.value]:
        raise document.invalid(internal)
    document.value["folder"] = folder and str(folder.resolve())
    target = _validate(Target, document)
    workdir = (Path(target.folder or "") / target.workdir).resolve() if target.workdir else None
    if workdir and not workdir.is_dir():
        raise document.invalid([(("workdir",), f"{workdir} is not a folder")])
    return target.model_copy(update={"origin": origin, "folder": str(workdir) if workdir else target.folder})


def _validate(model: type[M], document: Document) -> M:
    try:
        return model.model_validate(document.value)
    except ValidationError as error:
        wanted = {locate(document.value, detail) for detail in error.errors() if detail["type"] == "string_type"}
        if not wanted & document.spellings.keys():
            raise document.invalid(explain(error, model, document.value)) from None
    # `[sleep, 5]` and `PORT: 8000` mean text, though YAML reads numbers.
    for at in wanted & document.spellings.keys():
        holder = document.value
        for step in at[:-1]:
            holder = holder[step]
        holder[at[-1]] = document.spellings.pop(at)
    return _validate(model, document)


def _neighbours(name: str, folder: Path) -> list[str]:
    """The files that a misspelt name may have meant."""
    inside = Path(name).parent
    try:
        return sorted(str(inside / path.name) for path in (folder / inside).iterdir() if path.suffix in _SUFFIXES)
    except (OSError, ValueError):
        return []


def _find_drill(name: str, folder: Path, where: str) -> Path:
    if os.path.exists(folder / name) and not os.path.isdir(folder / name):
        return folder / name
    from drillyard.loading import builtin

    known = builtin.drills()
    if name not in known and os.path.isdir(folder / name):
        inside = _neighbours(f"{name}/drill", folder)
        raise Invalid(
            f"{where}{name} is a folder. Give one drill file, or a suite that lists several{nearest('', inside)}"
        )
    if name not in known:
        raise Invalid(
            f"{where}{name} is neither a file nor a built-in drill{nearest(name, [*_neighbours(name, folder), *known])}"
        )
    return known[name]


def _find_target(
    name: str, folder: Path, settings: Mapping[str, JsonValue], where: str
) -> tuple[Document, Path | None]:
    if os.path.isfile(path := folder / name):
        if settings:
            raise Invalid(f"{where}only a built-in target takes `target_settings`, and {name} is a file")
        return Document.read(path), path
    from drillyard.loading import builtin

    if name not in builtin.TARGETS:
        advice = nearest(name, [*_neighbours(name, folder), *builtin.TARGETS])
        raise Invalid(f"{where}target {name} is neither a file nor a built-in target{advice}")
    try:
        return Document(builtin.target(name, settings), {(): f"built-in target {name}"}), None
    except ValueError as error:
        raise Invalid(f"{where}target_settings: {error}") from None
