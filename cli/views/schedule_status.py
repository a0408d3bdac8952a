"""A schedule's state and its next runs."""

from datetime import datetime
from zoneinfo import ZoneInfo

from drillyard.cli.views.json_output import print_json
from drillyard.client.schedules import ScheduleStatus
from drillyard.system.terminal import print_out


def print_schedule(status: ScheduleStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
    else:
        print_out(_lines(status))


def _lines(status: ScheduleStatus) -> list[str]:
    def local(moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(status.timezone)):%a %Y-%m-%d %H:%M:%S %Z}"

    until = f", until {local(status.until)}" if status.until else ""
    running = "; one is running now" if status.running else ""
    lines = [
        f"{status.name}: {status.drill} on {status.target}, {status.when}{until}",
        f"  runs so far: {status.fired} started, {status.skipped} skipped{running}",
    ]
    if status.webhooks:
        lines.append(f"  webhooks: {', '.join(status.webhooks)}")
    if status.paused:
        return [*lines, f"  PAUSED: {status.note}", f"  To resume it, run `drillyard schedule resume {status.name}`."]
    return lines + ([f"  next: {local(moment)}" for moment in status.next_runs] or ["  no more runs are scheduled"])
