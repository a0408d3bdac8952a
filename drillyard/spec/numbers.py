"""Decimals with more digits than a float holds. Each travels as wrapped text, and is unwrapped where it is sent."""

import re
from decimal import Decimal

import orjson
from pydantic import JsonValue

_OPENING = "{number:"
_WRAPPED = r"\{number:(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)\}"
_IN_JSON = re.compile(rf'(?<!\\)"{_WRAPPED}"(?!:)')
_FLOAT_DIGITS = 15


def as_written(text: str) -> float | str:
    """The float, unless that would round the number."""
    number = float(text)
    if len(text) <= _FLOAT_DIGITS or Decimal(text) == Decimal(repr(number)):
        return number
    return f"{_OPENING}{Decimal(text)}}}"


def as_recorded(text: str) -> float | str:
    """For a program's output, in which 0.10000000000000001 is only how C prints the float 0.1."""
    exact = as_written(text)
    return float(text) if isinstance(exact, str) and Decimal(text) == Decimal(f"{float(text):.17g}") else exact


def unwrapped(text: str) -> str:
    return found[1] if text.startswith(_OPENING) and (found := re.fullmatch(_WRAPPED, text)) else text


def unwrapped_in_json(text: str) -> str:
    return _IN_JSON.sub(r"\1", text) if _OPENING in text else text


def to_json(value: JsonValue) -> bytes:
    text = orjson.dumps(value)
    return unwrapped_in_json(text.decode()).encode() if _OPENING.encode() in text else text


def rounded(value: JsonValue) -> JsonValue:
    """For a Python function, which gets floats."""
    if isinstance(value, str):
        return value if (text := unwrapped(value)) is value else float(text)
    if isinstance(value, list):
        return list(map(rounded, value))
    return {key: rounded(item) for key, item in value.items()} if isinstance(value, dict) else value
