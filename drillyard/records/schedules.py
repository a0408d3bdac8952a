"""What a schedule stores in Temporal, and what it sends to webhooks."""

from typing import Literal

from pydantic import AwareDatetime

from drillyard.records.requests import RunRequest
from drillyard.records.result import Verdict
from drillyard.spec.model import Model, Name
from drillyard.spec.units import PositiveDuration

PREFIX = "drillyard-"
"""Starts the id of each Drillyard schedule in Temporal, to keep them apart from a team's own schedules."""


class Pause(Model):
    schedule: Name
    note: str


Event = Literal["failure", "verdict_changed", "skipped", "paused"]


class Webhook(Model):
    name: Name
    form: Literal["json", "slack"] = "json"

    @property
    def variable(self) -> str:
        return f"DRILLYARD_WEBHOOK_{self.name.upper().replace('-', '_')}"


class Notice(Model):
    """The body of a generic webhook."""

    delivery_id: str
    """The same in every retry."""
    events: list[Event]
    text: str
    at: AwareDatetime
    schedule: Name
    drill: str
    run_id: str | None = None
    verdict: Verdict | None = None
    previous_verdict: Verdict | None = None
    cleanup: Literal["confirmed", "unconfirmed"] | None = None
    skipped: int = 0


class Delivery(Model):
    webhook: Webhook
    notice: Notice


class Firing(Model):
    """A schedule's snapshot of what it runs."""

    schedule: Name
    when: str
    """The timing as the user wrote it. Temporal keeps only its own form of a cron expression."""
    request: RunRequest
    webhooks: tuple[Webhook, ...] = ()
    late_after: PositiveDuration = 60.0
    """With no worker, Temporal still fires, and the firing waits. One that has waited this long is skipped."""


class Fired(Model):
    """The result of one firing. Temporal passes it to the schedule's next firing."""

    verdict: Verdict | None = None
    """The verdict of the last drill that ran."""
    skipped: int = 0
    """Temporal's count of skipped runs when this firing ended. Webhooks are told only of an increase."""
    undelivered: tuple[str, ...] = ()
