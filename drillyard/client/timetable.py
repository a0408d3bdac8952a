"""When a schedule fires, and whom it tells, as the options of `schedule add` say it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from temporalio.client import ScheduleIntervalSpec, ScheduleSpec

from drillyard.cli import arguments
from drillyard.errors import Invalid
from drillyard.records.schedules import Webhook

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{name!r} cannot be a schedule's name: use up to 63 letters, digits, - and _")
    return name


@dataclass(frozen=True)
class Timetable:
    cron: str | None
    timezone: str | None
    every: str | None
    start: str | None
    until: str | None
    jitter: str | None

    def __str__(self) -> str:
        return f"cron {self.cron} ({self.timezone or 'UTC'})" if self.cron else f"every {self.every}"

    def spec(self) -> ScheduleSpec:
        if bool(self.cron) == bool(self.every):
            raise Invalid("give either --cron or --every")
        zone = self._zone()
        spec = ScheduleSpec(cron_expressions=[self.cron] if self.cron else [], time_zone_name=zone.key)
        if self.every:
            every = arguments.duration("--every", self.every)
            if every % timedelta(seconds=1):
                raise Invalid(f"--every: {self.every} is not a whole number of seconds")
            spec.intervals = [ScheduleIntervalSpec(every)]
        if self.jitter:
            spec.jitter = arguments.duration("--jitter", self.jitter)
        if self.start:
            spec.start_at = arguments.moment("--start", self.start, ahead=True, zone=zone)
        if self.until:
            spec.end_at = arguments.moment("--until", self.until, ahead=True, end_of_day=True, zone=zone)
            if spec.end_at <= datetime.now(UTC):
                raise Invalid(f"--until: {self.until} has passed")
        return spec

    def _zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.timezone or "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Invalid(f"--timezone: {self.timezone!r} is not a time zone, such as Europe/Berlin") from None


@dataclass(frozen=True)
class Recipient:
    webhook: Webhook
    url: str | None
    """Known here if it was typed, or is in this shell's variables."""
    typed: bool


def recipients(generic: Sequence[str], slack: Sequence[str]) -> list[Recipient]:
    forms: dict[Literal["json", "slack"], Sequence[str]] = {"json": generic, "slack": slack}
    return [_recipient(text, form, at) for form, texts in forms.items() for at, text in enumerate(texts, 1)]


def _recipient(text: str, form: Literal["json", "slack"], position: int) -> Recipient:
    named = bool(_NAME.fullmatch(text))
    webhook = Webhook(name=text if named else f"{form}-{position}", form=form)
    url = (os.environ.get(webhook.variable) or None) if named else text
    if url is not None and not _is_url(url):
        # The value is not quoted: it may be the secret, mistyped.
        where = webhook.variable if named else "--slack" if form == "slack" else "--webhook"
        raise Invalid(f"{where} is not an http or https URL" + ("" if named else ", nor a webhook's name"))
    return Recipient(webhook, url, typed=not named)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
