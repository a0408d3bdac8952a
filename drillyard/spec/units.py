"""Quantities that carry a unit in a file, and are plain floats (seconds, per second, 0 to 1) in memory."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, WithJsonSchema

LONGEST = 366 * 86400
_NUMBER = r"(\d{1,15}(?:\.\d{1,40})?|\.\d{1,40})"
_SECONDS = {
    "ms": Decimal("0.001"),
    "s": 1,
    "sec": 1,
    "second": 1,
    "seconds": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "minutes": 60,
    "h": 3600,
    "hour": 3600,
    "hours": 3600,
    "d": 86400,
    "day": 86400,
    "days": 86400,
}
_TIME_UNIT = f"({'|'.join(sorted(_SECONDS, key=len, reverse=True))})"
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def parse_duration(text: object) -> float:
    part = rf"{_NUMBER}\s*{_TIME_UNIT}\s*"
    if not isinstance(text, str) or not re.fullmatch(f"(?:{part})+", text.strip()):
        raise ValueError(f"{text!r} is not a duration: write it with a unit, as in 200ms, 30s or 1m30s")
    seconds = float(sum(Decimal(number) * Decimal(str(_SECONDS[unit])) for number, unit in re.findall(part, text)))
    if seconds > LONGEST:
        raise ValueError(f"{text!r} is too long: the limit is {LONGEST // 86400} days")
    return seconds


def parse_rate(text: object) -> float:
    found = isinstance(text, str) and re.fullmatch(rf"\s*{_NUMBER}\s*/\s*{_TIME_UNIT}\s*", text)
    if not found:
        raise ValueError(f"{text!r} is not a rate: write it with a unit, as in 20/s or 5000/day")
    return float(Decimal(found[1]) / Decimal(str(_SECONDS[found[2]])))


def parse_share(text: object) -> float:
    found = isinstance(text, str) and re.fullmatch(rf"\s*{_NUMBER}\s*%\s*", text)
    if not found or Decimal(found[1]) > 100:
        raise ValueError(f"{text!r} is not a share: write a percentage from 0% to 100%, as in 25%")
    return float(Decimal(found[1]) / 100)


def parse_byte_rate(text: object) -> float:
    found = isinstance(text, str) and re.fullmatch(rf"\s*{_NUMBER}\s*([A-Za-z]*B)\s*/\s*s\s*", text)
    if not found or found[2].lower() not in _BYTES:
        raise ValueError(f"{text!r} is not a byte rate: write it as in 500B/s, 64kB/s or 1MiB/s")
    return float(found[1]) * _BYTES[found[2].lower()]


def parse_size(text: object) -> int:
    found = isinstance(text, str) and re.fullmatch(rf"\s*{_NUMBER}\s*([A-Za-z]*B)\s*", text)
    if not found or found[2].lower() not in _BYTES:
        raise ValueError(f"{text!r} is not a size: write it as in 256MB or 1GiB")
    return int(Decimal(found[1]) * _BYTES[found[2].lower()])


def format_size(size: float) -> str:
    units = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20, "MB": 10**6, "kB": 10**3, "B": 1}
    return next(f"{int(size) // each}{name}" for name, each in units.items() if int(size) % each == 0)


def parse_offset(text: object) -> float:
    sign = -1 if isinstance(text, str) and text.strip().startswith("-") else 1
    seconds = parse_duration(text.strip().lstrip("+-") if isinstance(text, str) else text)
    if not seconds or seconds % 1:
        raise ValueError(f"{text!r} is not a step of the clock: write whole seconds or more, as in 2h or -90s")
    return sign * seconds


def format_offset(seconds: float) -> str:
    return "-" * (seconds < 0) + format_duration(abs(seconds))


def parse_dollars(text: object) -> float:
    found = isinstance(text, str) and re.fullmatch(rf"\s*\$\s*{_NUMBER}\s*", text)
    if not found:
        raise ValueError(
            f"{text!r} is not an amount of US dollars: write it as in $2 or $0.50, and in a shell, in single quotes"
        )
    return float(found[1])


def _exactly(value: float, scale: int = 1) -> str:
    return format((Decimal(repr(value)) * scale).normalize(), "f")


def format_duration(seconds: float) -> str:
    return f"{_exactly(seconds, 1000)}ms" if 0 < seconds < 1 else f"{_exactly(seconds)}s"


def format_rate(per_second: float) -> str:
    return f"{_exactly(per_second)}/s"


def format_share(share: float) -> str:
    return f"{_exactly(share, 100)}%"


def _positive(value: float) -> float:
    if value < 1e-9:
        raise ValueError("must be more than zero")
    return value


_POSITIVE = AfterValidator(_positive)
_TEXT = WithJsonSchema({"type": "string"})
Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration), _TEXT]
PositiveDuration = Annotated[Duration, _POSITIVE]
Rate = Annotated[float, _POSITIVE, BeforeValidator(parse_rate), PlainSerializer(format_rate), _TEXT]
Share = Annotated[float, _POSITIVE, BeforeValidator(parse_share), PlainSerializer(format_share), _TEXT]
ByteRate = Annotated[
    float, _POSITIVE, BeforeValidator(parse_byte_rate), PlainSerializer(lambda rate: f"{_exactly(rate)}B/s"), _TEXT
]
Size = Annotated[int, _POSITIVE, BeforeValidator(parse_size), PlainSerializer(format_size), _TEXT]
Offset = Annotated[float, BeforeValidator(parse_offset), PlainSerializer(format_offset), _TEXT]
Dollars = Annotated[
    float, BeforeValidator(parse_dollars), PlainSerializer(lambda amount: f"${_exactly(amount)}"), _TEXT
]
PositiveDollars = Annotated[Dollars, _POSITIVE]
