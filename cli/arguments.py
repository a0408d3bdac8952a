"""Values typed on the command line."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from drillyard.errors import Invalid
from drillyard.spec.addresses import split
from drillyard.spec.units import parse_duration

if TYPE_CHECKING:
    from drillyard.client.timetable import Timetable
    from drillyard.spec.target import Target

_LONGEST = timedelta(days=36500)


def labels(pairs: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key:
            raise Invalid(f"--label {pair}: write KEY=VALUE")
        if not value:
            raise Invalid(f"--label {key} has no value. If you used a shell variable, check that it is set.")
        if not pair.isprintable():
            raise Invalid(f"--label {pair!r} contains a character that is not printable")
        if found.setdefault(key, value) != value:
            raise Invalid(f"--label {key} is given twice, with different values")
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
        raise Invalid(
            f"{option}: {text!r} is not a time. "
            "Write a date (2031-03-09), a time (2031-03-09T14:00) or a duration (7d)."
        ) from None


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


def address(option: str, text: str) -> str:
    try:
        split(text)
    except ValueError as error:
        raise Invalid(f"{option}: {error}") from None
    return text


def prepare_output(path: Path) -> None:
    if path.is_dir():
        raise Invalid(f"{path} is a folder. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)


def targets(sources: Sequence[str]) -> list["Target"]:
    from drillyard.loading.files import load_target  # Most commands read no YAML.

    loaded = [load_target(source) for source in sources]
    for name, count in Counter(target.name for target in loaded).items():
        if count > 1:
            raise Invalid(f"--target: {count} of the targets are named {name}. Each needs a different name.")
    return loaded


def timetable(
    cron: str | None, timezone: str | None, every: str | None, start: str | None, until: str | None, jitter: str | None
) -> "Timetable":
    from drillyard.client.timetable import Timetable  # Brings Temporal's SDK.

    if bool(cron) == bool(every):
        raise Invalid("give either --cron or --every")
    # Temporal would take a sixth field for a year, where Quartz and Spring begin with the second.
    fields = re.sub(r"#.*|^\s*(CRON_)?TZ=\S+", "", cron or "").split()
    if len(fields) == 6 and not re.search(r"\d{4}", fields[5]):
        raise Invalid(
            f"--cron: {cron!r} has a sixth field, {fields[5]!r}. Give five: minute, hour, day of the month, month and "
            f"weekday. If the first one is the second, write {' '.join(fields[1:])!r}."
        )
    zone = _zone(timezone or "UTC")
    parsed = Timetable(
        description=f"cron {cron} ({zone.key})" if cron else f"every {every}",
        zone=zone,
        cron=cron,
        every=duration("--every", every) if every else None,
        start=moment("--start", start, ahead=True, zone=zone) if start else None,
        until=moment("--until", until, ahead=True, end_of_day=True, zone=zone) if until else None,
        jitter=duration("--jitter", jitter) if jitter else None,
    )
    if parsed.every and parsed.every % timedelta(seconds=1):
        raise Invalid(f"--every: {every} is not a whole number of seconds")
    if parsed.until and parsed.until <= datetime.now(UTC):
        raise Invalid(f"--until: {until} has passed. Give a time in the future.")
    return parsed


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"--timezone: {name!r} is not a time zone. Give a name such as Europe/Berlin.") from None
