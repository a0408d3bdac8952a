"""Finds the passwords and tokens in a target, so that no dump, digest or record holds them."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from drillyard.spec.model import Location
from drillyard.spec.sources import Probe, Source
from drillyard.spec.variables import map_strings

LITERAL = "DRILLYARD_LITERAL_"
SHORTEST = 4
"""Masking a shorter value would garble every text, and so give the value away."""

_NOT_SECRET = Source.settings_without_secrets() | Probe.settings_without_secrets()
_WORD = r"(?:password|passwd|secret|token|api[_-]?key|access[_-]?key|secret[_-]?key|private[_-]?key)"
_SECRET_KEY = re.compile(rf"(?:{_WORD}|authorization|cookie)$", re.IGNORECASE)
_SECRET_FLAG = re.compile(rf"--[\w-]*{_WORD}", re.IGNORECASE)
_INSIDE = re.compile(
    rf"""://[^/@\s:]*:(?P<password>[^/\s]+)@
        | (?:nats|tls)://(?P<token>[^/@\s:]+)@
        | {_WORD}=(?P<parameter>'[^']+'|[^\s&'"]+)
        | \b(?:Bearer|Authorization:\ Basic)\ (?P<credential>[\w.~+/=-]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def _holds_no_secret(at: Location) -> bool:
    """In these places a key such as `token` names a column or a variable, and `token=` is part of a query."""
    match at:
        case (
            ("folder" | "origin" | "literals" | "traces", *_)
            | ("job", _, "capture", _)
            | ("effects", _, "each" | "when", *_)
        ):
            return True
    return at[-2:] in _NOT_SECRET


def _filled_later(text: str) -> bool:
    return re.search(r"\$\{|\{[A-Za-z_]\w*\}", text) is not None


def lift(content: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Replaces each secret that is written in the file with a variable. Also returns the variables' values."""
    literals: dict[str, str] = {}
    previous = ""

    def variable(at: Location, secret: str) -> str:
        name = LITERAL + re.sub(r"[^A-Za-z0-9]", "_", "_".join(map(str, at))).upper()
        while name in literals:
            name += "_"
        literals[name] = secret
        return f"${{{name}}}"

    def mask(at: Location, text: str) -> str:
        nonlocal previous
        after_flag, previous = isinstance(at[-1], int) and _SECRET_FLAG.fullmatch(previous), text
        if _holds_no_secret(at):
            return text
        if after_flag or _SECRET_KEY.search(str(at[-1])):
            if text and not _filled_later(text):
                return variable(at, text)
            if default := re.fullmatch(r"(.*\$\{\w+:-)([^${}]+)\}", text):
                return f"{default[1]}{variable(at, default[2])}}}"

        def inside(found: re.Match[str]) -> str:
            group = found.lastgroup or 0
            if _filled_later(found[group]) or "${" in found[0][: found.start(group) - found.start()].rpartition("}")[2]:
                return found[0]
            secret = found[group].rstrip("}") if ":-" in text else found[group]
            start = found.start(group) - found.start()
            return found[0][:start] + variable(at, secret) + found[0][start + len(secret) :]

        return _INSIDE.sub(inside, text)

    return map_strings(content, mask), literals


def looks_secret(name: str, value: str) -> bool:
    """Of an environment variable that the target does not name."""
    named = re.search(rf"(?:{_WORD}|_key|_pw|_pass)$", name, re.IGNORECASE) is not None
    return (named and len(value) >= 2 * SHORTEST) or _INSIDE.search(value) is not None


def spellings(values: Iterable[str]) -> tuple[str, ...]:
    """These values, and each password inside one. The longest is first."""
    plain = set(values)
    plain |= {found[found.lastgroup or 0] for value in plain for found in _INSIDE.finditer(value)}
    plain |= {found[1] for value in plain if (found := re.fullmatch(r"(?:Basic|Token) (\S+)", value))}
    plain |= {unquote(value).strip("'") for value in plain}
    return tuple(sorted((value for value in plain if len(value) >= SHORTEST), key=lambda value: (-len(value), value)))
