"""Replaces secrets in a text with ***, however a program has escaped them."""

import re
from collections.abc import Callable
from functools import lru_cache
from html.entities import html5

from pydantic import JsonValue

from drillyard.spec.templates import as_text

_SHORTEST_REMNANT = 8
"""A text that was cut off inside a secret is masked if it ends with at least this much of it."""
_CONTROLS = {"\n": "n", "\r": "r", "\t": "t"}


def mask(text: str, secrets: tuple[str, ...]) -> str:
    if not secrets:
        return text
    whole, remnants = _patterns(secrets)
    text = whole.sub("***", text)
    end = len(text.rstrip(".…\"'"))
    if text.endswith(remnants, 0, end):
        remnant = next(each for each in remnants if text.endswith(each, 0, end))
        return f"{text[: end - len(remnant)]}***{text[end:]}"
    return text


def mask_value(value: JsonValue, mask_text: Callable[[str], str]) -> JsonValue:
    """Keys and numbers are masked too. A number that holds a secret becomes text."""
    if isinstance(value, dict):
        return {mask_text(key): mask_value(item, mask_text) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_value(item, mask_text) for item in value]
    if value is None or isinstance(value, bool):
        return value
    masked = mask_text(text := as_text(value))
    return value if masked == text else masked


@lru_cache(maxsize=64)
def _patterns(secrets: tuple[str, ...]) -> tuple[re.Pattern[str], tuple[str, ...]]:
    longest_first = sorted(secrets, key=len, reverse=True)
    whole = re.compile("|".join("".join(map(_spellings, secret)) for secret in longest_first))
    # The start of a URL is no secret, even where the whole of it is.
    starts = {
        secret[:size]
        for secret in secrets
        if "://" not in secret
        for size in range(_SHORTEST_REMNANT, min(len(secret), 300))
    }
    return whole, tuple(sorted(starts, key=len, reverse=True))


@lru_cache(maxsize=1024)
def _spellings(char: str) -> str:
    """As itself, and as JSON, Python, HTML and URLs write it, each perhaps escaped a second time."""
    if char.isascii() and char.isalnum():
        return char
    code, utf16 = ord(char), char.encode("utf-16-be", "surrogatepass").hex()
    named = [name[:-1] for name, value in html5.items() if value == char and name.endswith(";")]
    entity = "|".join([f"#0*{code}", f"#x0*{code:x}", *named])
    utf8 = char.encode(errors="surrogatepass")
    escaped = [
        "".join(rf"\\{{1,4}}u{utf16[at : at + 4]}" for at in range(0, len(utf16), 4)),
        "".join(rf"\\{{1,4}}x{byte:02x}" for byte in utf8),
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        rf"(?:&|\\{{1,4}}u0026)(?:amp;)?(?:{entity});",
        *([rf"\\{{1,4}}{_CONTROLS[char]}"] if char in _CONTROLS else []),
        *([r"\+"] if char == " " else []),
    ]
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,3}}{re.escape(char)})"
