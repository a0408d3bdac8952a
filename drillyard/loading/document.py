"""A YAML or JSON file as plain values, each of which remembers where it was written."""

import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from drillyard.errors import Invalid
from drillyard.loading import foreign
from drillyard.spec.messages import nearest
from drillyard.spec.model import Location, dotted
from drillyard.spec.numbers import as_written

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_TEXT = 1024 * 1024
_MOST_TOP_KEYS = 1000
_SHOWN = 10
_ODD = "([\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000])"
_ODD_SPACE = re.compile(rf"^[ -]*{_ODD}|: ?{_ODD}|{_ODD}(?::|\r?$)", re.MULTILINE)
_SENT_BY_A_JOB = re.compile(r"\bjob\.(\w+\.(json|args)|mix\[\d+\]\.vars)\b")
_TAG = "tag:yaml.org,2002:"


@dataclass
class Document:
    value: Any = None
    places: dict[Location, str] = field(default_factory=dict)
    """`file:line` of each value."""
    spellings: dict[Location, str] = field(default_factory=dict)
    """How each number and boolean was written, for a field that wants text: 007 and 1.10 stay as they are."""
    odd_space: str = ""
    """Names a character that looks like a space, in a place where it may have caused any error."""

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise Invalid(f"{path}: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise Invalid(f"{path}: is larger than the limit of {MAX_BYTES // 1024} KiB")
        document = _Reader(str(path), numbered=True).parse(content)
        if not isinstance(document.value, dict):
            what = "is empty" if document.value is None else "must be a mapping of keys to values, such as `name: shop`"
            raise Invalid(f"{path}: {what}{document.odd_space}")
        if other := foreign.describe(document.value):
            raise Invalid(f"{path}: {other}")
        return document

    def place(self, at: Location) -> str:
        while at not in self.places:
            at = at[:-1]
        return self.places[at]

    def invalid(self, problems: Iterable[tuple[Location, str]]) -> Invalid:
        lines = [self.describe(at, message) for at, message in problems]
        shown = lines[:_SHOWN] + [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
        return Invalid("\n".join(shown) + self.odd_space)

    def describe(self, at: Location, message: str) -> str:
        return ": ".join(filter(None, (self.place(at), dotted(at), message)))

    def part(self, at: Location) -> "Document":
        value = self.value
        for step in at:
            value = value[step]
        places, spellings = (
            {key[len(at) :]: text for key, text in notes.items() if key[: len(at)] == at}
            for notes in (self.places, self.spellings)
        )
        return Document(value, {(): self.place(at)} | places, spellings, self.odd_space)

    def put(self, at: Location, new: "Document") -> None:
        self.part(at[:-1]).value[at[-1]] = new.value
        for notes, additions in ((self.places, new.places), (self.spellings, new.spellings)):
            for key in [key for key in notes if key[: len(at)] == at]:
                del notes[key]
            notes.update({(*at, *key): text for key, text in additions.items()})

    def override(self, path: list[str], text: str, origin: str) -> None:
        """An item of a list is named by its position from 0, or by its `name`."""
        at: Location = ()
        holder = self.value
        for position, step in enumerate(path, 1):
            if isinstance(holder, dict):
                at = (*at, step)
                if position < len(path) and holder.get(step) is None:
                    self.put(at, Document({}, {(): origin}))
            elif isinstance(holder, list):
                names = [str(item.get("name", "")) if isinstance(item, dict) else "" for item in holder]
                steps = {name: index for index, name in enumerate(names) if name}
                steps |= {str(index): index for index in range(len(holder))}
                if step not in steps:
                    raise Invalid(f"{origin}: {dotted(at)} has no item {step!r}{nearest(step, steps)}")
                at = (*at, steps[step])
            else:
                raise Invalid(f"{origin}: {dotted(at)} is a single value, so it has no {step!r}")
            if position < len(path):
                holder = holder[at[-1]]
        self.put(at, _Reader(origin, numbered=False, within=at).parse(text))


class _Composer(Composer):
    """Parsing is slow, so a file that is plainly no drill or target is given up early."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth == 1 and isinstance(parent, MappingNode) and len(parent.value) > _MOST_TOP_KEYS:
            raise _TooManyKeys
        return super().compose_node(parent, index)


class _TooManyKeys(Exception):
    pass


class _Reader:
    def __init__(self, name: str, *, numbered: bool, within: Location = ()) -> None:
        self._name, self._numbered, self._within = name, numbered, within
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Composer = Composer if within else _Composer
        self._yaml.max_depth = MAX_DEPTH + 1
        self._document = Document()
        self._values = self._text = 0

    def parse(self, content: bytes | str) -> Document:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content), "replace")
        self._document.odd_space = _odd_space(text)
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self._yaml.compose(content)
        except MaxDepthExceededError:
            raise Invalid(f"{self._name}: is nested deeper than the limit of {MAX_DEPTH} levels") from None
        except _TooManyKeys:
            raise Invalid(f"{self._name}: has over {_MOST_TOP_KEYS:,} top-level keys") from None
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            context = None if error.context == "while scanning for the next token" else error.context
            problem = ", ".join(filter(None, (context, error.problem)))
            if what := "single document" in problem and foreign.describe_several(text):
                raise Invalid(f"{self._name}: {what}") from None
            hint = self._document.odd_space or _hint(problem)
            raise Invalid(f"{self._place(mark.line)}: is not valid YAML or JSON: {problem}{hint}") from None
        except YAMLError as error:
            raise Invalid(f"{self._name}: is not UTF-8 or UTF-16 text: {str(error).splitlines()[0]}") from None
        except (AssertionError, KeyError, ValueError, OverflowError) as error:
            # The parser raises these for a %YAML version that it lacks, and for an escape beyond Unicode.
            raise Invalid(f"{self._name}: is not valid YAML: {error}") from None
        self._document.places[()] = self._place(root.start_mark.line) if root else self._name
        self._document.value = root and self._value(root, (), 0)
        return self._document

    def _place(self, line: int) -> str:
        return f"{self._name}:{line + 1}" if self._numbered else self._name

    def _refuse(self, node: Node, at: Location, message: str) -> Invalid:
        return Invalid(": ".join(filter(None, (self._place(node.start_mark.line), dotted(at), message))))

    def _value(self, node: Node, at: Location, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH:
            raise self._refuse(node, (), f"is nested deeper than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES or self._text > MAX_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_TEXT // 1024} KiB of text"
            raise self._refuse(node, (), f"with its YAML aliases expanded, the file exceeds the limit of {limit}")
        if isinstance(node, ScalarNode):
            return self._scalar(node, at)
        if str(node.tag) not in (f"{_TAG}map", f"{_TAG}seq"):
            raise self._refuse(node, at, f"the YAML tag {node.tag} is not supported")
        if isinstance(node, MappingNode):
            return self._mapping(node, at, depth)
        for index, item in enumerate(node.value):
            self._document.places[(*at, index)] = self._place(item.start_mark.line)
        return [self._value(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, at: Location, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        # Merged keys go in first, so that a mapping's own keys replace them.
        for key_node, item in sorted(node.value, key=lambda pair: str(pair[0].tag) != f"{_TAG}merge"):
            if not isinstance(key_node, ScalarNode):
                raise self._refuse(
                    key_node, at, "a key must be plain text; if this is a template, put quotes around it"
                )
            key = self._string(key_node, at)
            if key in lines:
                raise self._refuse(key_node, (*at, key), f"duplicate key, first given on line {lines[key]}")
            lines[key] = key_node.start_mark.line + 1
            if str(key_node.tag) == f"{_TAG}merge":
                for merged in reversed(item.value) if item.id == "sequence" else [item]:
                    if not isinstance(merged, MappingNode):
                        raise self._refuse(
                            key_node, at, "the YAML merge key << must be given a mapping or a list of mappings"
                        )
                    mapping |= self._value(merged, at, depth + 1)
                continue
            if node.flow_style and len(node.value) == 1 and item.value == "" and item.end_mark == item.start_mark:
                raise self._refuse(node, at, f'{{{key}}} without quotes is a mapping in YAML: write "{{{key}}}"')
            self._document.places[(*at, key)] = self._place(key_node.start_mark.line)
            mapping[key] = self._value(item, (*at, key), depth + 1)
        return mapping

    def _string(self, node: ScalarNode, at: Location) -> str:
        self._text += len(node.value)
        try:
            # JSON spells a character beyond U+FFFF as two escapes, which YAML leaves apart.
            text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise self._refuse(
                node, at, "contains a NUL character or an invalid Unicode escape, which cannot be stored"
            )
        return text

    def _scalar(self, node: ScalarNode, at: Location) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        self._document.spellings.pop(at, None)
        if kind in ("str", "timestamp", "value", "merge"):
            return self._string(node, at)
        if kind not in ("null", "bool", "int", "float"):
            raise self._refuse(node, at, f"the YAML tag {node.tag} is not supported")
        try:
            value = self._yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            raise self._refuse(node, at, f"cannot be read as {kind}; if it is text, put quotes around it") from None
        if (isinstance(value, int) and abs(value) >= 2**63) or (isinstance(value, float) and not math.isfinite(value)):
            raise self._refuse(
                node, at, "a number must be finite and fit in 64 bits; if it is text, put quotes around it"
            )
        if value is not None:
            self._document.spellings[at] = node.value
        # Elsewhere a number is a setting of Drillyard's, which needs no such precision.
        if isinstance(value, float) and _SENT_BY_A_JOB.search(dotted((*self._within, *at))):
            return as_written(node.value.replace("_", ""))
        return value


def _odd_space(text: str) -> str:
    if not (found := _ODD_SPACE.search(text)):
        return ""
    character, line = found[found.lastindex or 0], text.count("\n", 0, found.start()) + 1
    name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
    return f" (line {line} has a {name} where YAML needs an ordinary space or none: type it again)"


def _hint(problem: str) -> str:
    """The likely cause of a syntax error, since the parser's own words rarely say how to fix it."""
    if re.search(r"flow (mapping|sequence)|mapping values are not allowed|alias", problem):
        return " (put quotes around a value that contains { } [ ] , * or ': ')"
    if "'\\t'" in problem:
        return " (indent with spaces, not tabs)"
    return ""
