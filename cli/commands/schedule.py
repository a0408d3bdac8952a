"""The `schedule` commands."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from drillyard.cli.commands.options import (
    AuthorizationFiles,
    DrillSource,
    Json,
    Labels,
    NoRegression,
    Overrides,
    Seed,
    TargetSource,
)
from drillyard.system.terminal import print_err, print_out

if TYPE_CHECKING:
    from drillyard.client.schedules import ScheduleStatus
    from drillyard.client.session import Session

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]
_Answer = TypeVar("_Answer")


def add(
    drill: DrillSource,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The schedule's name. An existing one is replaced.")
    ],
    cron: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help='When to run, as in "0 9,15 * * MON-FRI".')
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The time zone, as in Europe/Berlin. The default is UTC.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Run at this interval, as in 12h, instead of using --cron.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Start no run before this date, time, or duration from now.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Start no run after this date, time, or duration such as 14d.")
    ] = None,
    jitter: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Delay each run by a random time, up to this long.")
    ] = None,
    webhook: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Post failures and changes of verdict as JSON to the URL in the variable DRILLYARD_WEBHOOK_<NAME>. "
            "On the local stack you can give the URL itself.",
        ),
    ] = None,
    slack: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Like --webhook, but posts in Slack's format.")
    ] = None,
    target: TargetSource = None,
    overrides: Overrides = None,
    repeat: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Run the drill N times at each scheduled time.")
    ] = 1,
    seed: Seed = None,
    labels: Labels = None,
    authorization: AuthorizationFiles = None,
    no_regression: NoRegression = False,
    as_json: Json = False,
) -> None:
    """Run a drill or a suite at set times.

    The schedule keeps a copy of the drill. To use an edited file, add the schedule again.
    """
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.cli.views.schedule_status import print_schedule
    from drillyard.client import schedules
    from drillyard.client.submissions import Submission, read_authorizations
    from drillyard.client.timetable import recipients
    from drillyard.records.requests import NO_REGRESSION

    submission = replace(
        Submission.read(drill, target, overrides or []),
        seed=seed,
        repeat=repeat,
        labels=arguments.labels(labels or []) | (NO_REGRESSION if no_regression else {}),
        authorizations=read_authorizations(authorization or []),
    )
    timetable = arguments.timetable(cron, timezone, every, start, until, jitter)
    new = schedules.prepare(name, submission, timetable, recipients(webhook or [], slack or []))
    print_schedule(_with_session(lambda session: schedules.add(session, new), keep=True), as_json)
    if new.authorized_until:
        expiry = new.authorized_until.isoformat(timespec="seconds")
        print_err(f"The schedule will pause itself after its authorization expires, at {expiry}.")


def list_schedules(as_json: Json = False) -> None:
    """List the schedules and their next runs."""
    from drillyard.cli.views.json_output import print_json
    from drillyard.cli.views.schedule_status import print_schedule
    from drillyard.client import schedules

    statuses = _with_session(schedules.list_schedules)
    if as_json:
        print_json(statuses)
    elif statuses:
        for status in statuses:
            print_schedule(status, as_json=False)
    else:
        print_err("There are no schedules.")


def pause(name: Name, as_json: Json = False) -> None:
    """Start no more runs. A run in progress continues."""
    from drillyard.cli.views.schedule_status import print_schedule
    from drillyard.client import schedules

    print_schedule(_change(schedules.pause, name), as_json)


def resume(name: Name, as_json: Json = False) -> None:
    """Undo a pause. Runs that were missed are not made up."""
    from drillyard.cli.views.schedule_status import print_schedule
    from drillyard.client import schedules

    print_schedule(_change(schedules.resume, name, keep=True), as_json)


def trigger(name: Name, as_json: Json = False) -> None:
    """Start a run now, even if the schedule is paused."""
    from drillyard.cli.views.schedule_status import print_schedule
    from drillyard.client import schedules

    status = _change(schedules.trigger, name, keep=True)
    print_err(f"A run is starting. `drillyard list --label schedule={name}` lists this schedule's runs.")
    print_schedule(status, as_json)


def remove(name: Name, as_json: Json = False) -> None:
    """Delete a schedule. Its runs are kept."""
    from drillyard.cli.views.json_output import print_json
    from drillyard.client import schedules

    status = _change(schedules.remove, name)
    if as_json:
        print_json(status)
    else:
        print_out([f"Removed schedule {name}. Its runs and their evidence are kept."])


def _change(
    change: Callable[["Session", str], Awaitable["ScheduleStatus"]], name: str, *, keep: bool = False
) -> "ScheduleStatus":
    from drillyard.client.timetable import check_name

    check_name(name)  # Before any server is started.
    return _with_session(lambda session: change(session, name), keep=keep)


def _with_session(work: Callable[["Session"], Awaitable[_Answer]], *, keep: bool = False) -> _Answer:
    import asyncio

    from drillyard.client.session import open_session

    async def connected() -> _Answer:
        async with open_session(keep=keep, notify=print_err) as session:
            answer = await work(session)
            if session.stack and (keep or session.stack.home.plan().keep):
                print_err(
                    "Schedules start runs only while the local stack is up. "
                    "It stays up until you run `drillyard down` or restart this machine."
                )
            elif session.stack:
                print_err("The local stack stops after this command, so no schedule will run until `drillyard up`.")
            return answer

    return asyncio.run(connected())
