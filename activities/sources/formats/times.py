"""Converts the times in ledgers and traces to Unix seconds. A time with no zone is in UTC."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from drillyard.spec.numbers import unwrapped
from drillyard.spec.sources import DateOrder
from drillyard.spec.units import parse_duration

_FIRST, _LAST = 1e9, 4.1e9  # The years 2001 to 2099: in this span a number's size shows its unit.
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?!\d)")


def seconds(value: object, order: DateOrder | None) -> float:
    """Raises ValueError. A small number, or a duration, counts from zero."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _count(value)
    text = unwrapped(value).strip() if isinstance(value, str) else ""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3}|([,.'\s]\d{3})+[.,]\d+)", text):
        raise ValueError(f"{text!r} is ambiguous: write numbers with a decimal point and no thousands separator")
    if re.fullmatch(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?", text):
        number = float(text.replace(",", "."))
        if "e" in text.lower() and is_date(number):
            raise ValueError(f"{text!r} is a rounded time, as spreadsheets write them: export the column as text")
        return _count(number)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        if re.match(r"[\d.]+\s*(ms|s|m|h)(\b|\d)", text):
            return parse_duration(text)
        moment = _parse_written_date(text, order, value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def is_date(time: float) -> bool:
    """As opposed to an offset from some start."""
    return time > 1e8


def _count(number: float) -> float:
    if -_LAST < number < _LAST:
        return float(number)
    for per_second in (10**3, 10**6, 10**9):
        if _FIRST * per_second <= number < _LAST * per_second:
            return number / per_second
    shown = f"{number:.0f}" if isinstance(number, float) and math.isfinite(number) else number
    raise ValueError(f"{shown} is not a Unix time in seconds, milliseconds, microseconds or nanoseconds")


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise LookupError(name)
    return timezone(timedelta(seconds=offset or 0))


def _parse_written_date(text: str, order: DateOrder | None, value: object) -> datetime:
    numeric = _DAY_AND_MONTH.search(text)
    if numeric and order is None and int(numeric[1]) != int(numeric[2]) and max(map(int, numeric.groups())) <= 12:
        raise ValueError(f"{text!r} has an unclear day and month: add `dates: day_first` or `dates: month_first`")
    if numeric and order and int(numeric[2 if order == "day_first" else 1]) > 12:
        raise ValueError(f"{text!r} is not a valid date with `dates: {order}`")
    # A web server's log joins date and time with a colon, and dateutil reads GMT+2 as two hours *behind*.
    tidy = re.sub(r"(?<=/\d{4}):|(GMT|UTC)(?=[+-])|\(.*\)$", " ", text)
    try:
        # Two defaults show whether the text left out a part of the date.
        first, second = (
            parser.parse(tidy, default=default, dayfirst=bool(numeric) and order == "day_first", tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except LookupError as error:
        raise ValueError(
            f"{text!r} has the unsupported time zone {error}: use UTC or an offset such as +01:00"
        ) from None
    except (ValueError, ArithmeticError):
        raise ValueError(f"{value!r} is not a time: write it as in 2026-03-01T12:00:00Z, or in Unix seconds") from None
    if first != second:
        raise ValueError(f"{text!r} lacks a day, month or year: write it as in 2026-03-01T12:00:00Z")
    return first
