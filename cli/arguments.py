"""Values typed on the command line."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo

from drillyard.errors import Invalid
from drillyard.spec.units import parse_duration

_LONGEST = timedelta(days=36500)


def labels(pairs: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key:
            raise Invalid(f"--label {pair}: write KEY=VALUE")
        if not value:
            raise Invalid(f"--label {key} has no value; is a shell variable unset?")
        if not pair.isprintable():
            raise Invalid(f"--label {pair!r} holds a character that is not printable")
        if found.setdefault(key, value) != value:
            raise Invalid(f"--label {key} is given twice")
    return found


def duration(option: str, text: str) -> timedelta:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise Invalid(f"{option}: {error}") from None
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise Invalid(f"{option}: {text} must be more than zero and at most 100 years")
    return timedelta(seconds=seconds)


def moment(option: str, text: str, *, ahead: bool, end_of_day: bool = False, zone: tzinfo | None = None) -> datetime:
    """An ISO date or time, in `zone` (by default this machine's) unless it has an offset; or a span from now."""
    if re.fullmatch(r"(\s*[\d.]+\s*[a-z]+)+", text):
        span = duration(option, text)
        return datetime.now(UTC) + (span if ahead else -span)
    try:
        parsed = datetime.fromisoformat(text)
        if end_of_day and _is_date(text):
            parsed += timedelta(days=1, microseconds=-1)
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Invalid(f"{option}: {text!r} is not a time: write it as in 2031-03-09, 2031-03-09T14:00 or 7d") from None


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True
