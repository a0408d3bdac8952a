"""`{name}` in a job, an effect or a command. `{{name}}` gives the text `{name}`, and any other brace is plain text."""

import json
import re
from collections.abc import Callable, Mapping

from pydantic import JsonValue

from drillyard.spec.numbers import unwrapped, unwrapped_in_json

# `${NAME}` is an environment variable, never a template.
_FIELD = re.compile(r"\{(?P<literal>\{[A-Za-z_]\w*\})\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")


def as_text(value: JsonValue) -> str:
    """How a value reads inside a string, or as a key: text as it is, anything else as JSON."""
    if isinstance(value, str):
        return unwrapped(value)
    return unwrapped_in_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def render_text(
    template: str,
    variables: Mapping[str, JsonValue],
    quote: Callable[[str], str] | None = None,
    *,
    keep_unknown: bool = False,
) -> str:
    """Raises KeyError for a name that has no value. Values are never read as templates themselves."""

    def fill(found: re.Match[str]) -> str:
        if keep_unknown and found["name"] not in variables:
            return found[0]
        if found["literal"]:
            return found["literal"]
        text = as_text(variables[found["name"]])
        return quote(text) if quote else text

    return _FIELD.sub(fill, template) if "{" in template else template


def render(template: JsonValue, variables: Mapping[str, JsonValue]) -> JsonValue:
    """A string that is exactly `{name}` keeps the type of its value."""
    if isinstance(template, str):
        whole = _FIELD.fullmatch(template)
        return variables[whole["name"]] if whole and whole["name"] else render_text(template, variables)
    if isinstance(template, list):
        return [render(item, variables) for item in template]
    if isinstance(template, dict):
        return {render_text(key, variables): render(item, variables) for key, item in template.items()}
    return template


def names(template: object) -> set[str]:
    if isinstance(template, str):
        return {found["name"] for found in _FIELD.finditer(template) if found["name"]}
    if isinstance(template, dict):
        return names([*template, *template.values()])
    if isinstance(template, list):
        return {name for item in template for name in names(item)}
    return set()
