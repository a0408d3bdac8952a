"""When a schedule fires, and which webhooks it posts to."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleIntervalSpec, ScheduleSpec

from drillyard.errors import Invalid
from drillyard.records.schedules import Webhook

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
_OPTIONS = {"json": "--webhook", "slack": "--slack"}


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{name!r} cannot be a schedule's name: use up to 63 letters, digits, - and _")
    return name


@dataclass(frozen=True)
class Timetable:
    description: str
    """As listings show it, such as "every 12h"."""
    zone: ZoneInfo
    cron: str | None = None
    every: timedelta | None = None
    start: datetime | None = None
    until: datetime | None = None
    jitter: timedelta | None = None

    def spec(self) -> ScheduleSpec:
        return ScheduleSpec(
            cron_expressions=[self.cron] if self.cron else [],
            intervals=[ScheduleIntervalSpec(self.every)] if self.every else [],
            start_at=self.start,
            end_at=self.until,
            jitter=self.jitter,
            time_zone_name=self.zone.key,
        )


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
        where = webhook.variable if named else _OPTIONS[form]
        raise Invalid(
            f"{where} is not an http or https URL" + ("" if named else ", and not a valid webhook name either")
        )
    return Recipient(webhook, url, typed=not named)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
