"""Turns pydantic's errors into sentences about the fields of a file."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, cast, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from drillyard.spec.model import Location, Misplaced

_SUGGESTED = 100
"""Looking for the key that was meant is slow, and only the first few problems are shown."""
_MESSAGES = {
    "missing": "is required",
    "string_type": "must be text",
    "list_type": "must be a list, as in [a, b]",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "model_attributes_type": "must be a mapping of keys to values",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "union_tag_not_found": "needs a `kind`",
}


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message about an unknown name."""
    known = list(known)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"; did you mean {close[0]!r}?"
    if not known:
        return "; none are defined"
    return f"; choose from {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}"


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]:
        yield from _models(argument)


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items() if not field.exclude}


def _keys_at(model: type[BaseModel], content: Any, at: Location) -> list[str]:
    """The keys that the mapping at this place may have."""
    annotation: Any = model
    while True:
        if isinstance(content, list) or (get_origin(annotation) is dict and at):
            content, at, annotation = content[at[0]], at[1:], list[get_args(annotation)[-1]]  # type: ignore[misc]
            continue
        choices = list(_models(annotation))
        tagged = [choice for choice in choices if content.get("kind") in get_args(_keys(choice).get("kind"))]
        keys = _keys((tagged or choices)[0])
        if not at:
            return list(keys)
        content, at, annotation = content[at[0]], at[1:], keys.get(str(at[0]), keys.get("json"))


def locate(content: Any, detail: ErrorDetails) -> Location:
    """Pydantic's location without the labels that it adds for the members of a union."""
    at: list[str | int] = []
    for position, step in enumerate(detail["loc"], 1):
        last = position == len(detail["loc"])
        if isinstance(content, dict) and not last and content.get("kind") == step:
            continue
        if (isinstance(content, dict) and step in content) or (isinstance(content, list) and isinstance(step, int)):
            content = cast(Any, content)[step]
            at.append(step)
        elif last and detail["type"] == "missing":
            at.append(step)
    return tuple(at)


def _sentence(detail: ErrorDetails, model: type[BaseModel], content: Any, at: Location) -> tuple[Location, str]:
    kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
    if given is None and kind != "extra_forbidden":
        return at, "is empty: give it a value, or leave it out"
    if kind == "value_error":
        error = context["error"]
        return (*at, *error.at) if isinstance(error, Misplaced) else at, str(error)
    if kind == "extra_forbidden":
        return at, "unknown key" + nearest(str(at[-1]), _keys_at(model, content, at[:-1]))
    if kind == "union_tag_invalid":
        kinds = re.findall(r"'(\w+)'", context["expected_tags"])
        return (*at, "kind"), f"{context['tag']!r} is not a kind of fault" + nearest(context["tag"], kinds)
    if kind == "literal_error":
        return at, f"cannot be {given!r}" + nearest(str(given), re.findall(r"'(\w+)'", context["expected"]))
    if kind == "too_short":
        return at, "must not be empty"
    if kind == "too_long":
        return at, f"has {context['actual_length']} items, and the limit is {context['max_length']}"
    return at, _MESSAGES.get(kind) or re.sub(r"^(Input|String) should", "must", detail["msg"])


def explain(error: ValidationError, model: type[BaseModel], content: Any) -> list[tuple[Location, str]]:
    problems: dict[Location, str] = {}
    for number, detail in enumerate(error.errors(include_url=False)):
        at = locate(content, detail)
        if number > _SUGGESTED and detail["type"] == "extra_forbidden":
            problems.setdefault(at, "unknown key")
        else:
            problems.setdefault(*_sentence(detail, model, content, at))
    holders = {at[:length] for at in problems for length in range(len(at))}
    # A misspelt key is one mistake, though it also leaves the right key missing.
    meant = {(*at[:-1], found[1]) for at, text in problems.items() if (found := re.search(r"mean '(\w+)'", text))}
    return [
        (at, text)
        for at, text in problems.items()
        if not (at in meant and text == _MESSAGES["missing"]) and at not in holders
    ]
