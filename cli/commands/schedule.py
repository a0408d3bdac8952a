"""Commands for recurring drills."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import AuthorizationFiles, DrillSource, Json, Labels, Overrides, Seed, TargetSource

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


def add(
    drill: DrillSource,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Adding the same name again updates it.")],
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help='As in "0 9,15 * * MON-FRI".')] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="As in Europe/Berlin; by default UTC.")] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="In place of --cron, as in 12h.")] = None,
    start: Annotated[str | None, typer.Option(metavar="WHEN", help="A date, a time, or a span from now.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise, as in 14d.")] = None,
    jitter: Annotated[str | None, typer.Option(metavar="DURATION", help="Delay each run by up to this.")] = None,
    webhook: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Post JSON to the URL in DRILLYARD_WEBHOOK_NAME; locally, a URL will do."),
    ] = None,
    slack: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Likewise, in Slack's form.")] = None,
    target: TargetSource = None,
    overrides: Overrides = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Run it N times at each firing.")] = 1,
    seed: Seed = None,
    labels: Labels = None,
    authorization: AuthorizationFiles = None,
    as_json: Json = False,
) -> None:
    """Run a snapshot of a drill or suite at set times."""
    from dataclasses import replace

    from drillyard.cli import arguments
    from drillyard.client import schedules, submissions, timetable

    order = replace(
        submissions.Order.read(drill, target, overrides or []),
        seed=seed,
        repeat=repeat,
        labels=arguments.labels(labels or []),
        authorizations=submissions.read_authorizations(authorization or []),
    )
    times = timetable.Timetable(cron, timezone, every, start, until, jitter)
    schedules.add(name, order, times, timetable.recipients(webhook or [], slack or []), as_json)


def list_schedules(as_json: Json = False) -> None:
    """List the schedules and their next runs."""

    from drillyard.client import schedules

    schedules.list_schedules(as_json)


def pause(name: Name, as_json: Json = False) -> None:
    """Start no more runs. One that is going goes on."""

    from drillyard.client import schedules

    schedules.change(name, "pause", as_json)


def resume(name: Name, as_json: Json = False) -> None:
    """Undo a pause. Runs missed meanwhile do not fire."""

    from drillyard.client import schedules

    schedules.change(name, "resume", as_json)


def trigger(name: Name, as_json: Json = False) -> None:
    """Fire it now, even if it is paused."""

    from drillyard.client import schedules

    schedules.change(name, "trigger", as_json)


def remove(name: Name, as_json: Json = False) -> None:
    """Delete it. Its runs are kept."""

    from drillyard.client import schedules

    schedules.change(name, "remove", as_json)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Recurring drills.", no_args_is_help=True, rich_markup_mode=None)
    group.command()(add)
    group.command("list")(list_schedules)
    for command in (pause, resume, trigger, remove):
        group.command()(command)
    app.add_typer(group, name="schedule")
