"""`validate`."""

from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    DrillSource,
    Json,
    Overrides,
    TargetSource,
)
from drillyard.system.terminal import print_err, print_out


def validate(
    drill: DrillSource,
    target: TargetSource = None,
    overrides: Overrides = None,
    as_json: Json = False,
    offline: Annotated[bool, typer.Option("--offline", help="Check only the files: run no query or command.")] = False,
) -> None:
    """Check a drill and print what it would do, without running it. Each source and probe is read once."""
    import asyncio

    from drillyard.cli.views.json_output import print_json
    from drillyard.client import validation
    from drillyard.loading.files import load_strictly
    from drillyard.spec.drill import Suite

    subject = load_strictly(drill, target=target, overrides=overrides or [])
    checked = validation.validate(subject)
    for remark in [] if offline else asyncio.run(validation.try_out(subject)):
        print_err(remark)
    for path in checked.missing_traces:
        print_err(f"The trace was not checked, because {path} is not on this machine. The worker needs that file.")
    if as_json:
        print_json(checked.plans if isinstance(subject, Suite) else checked.plans[0])
    else:
        print_out([line for plan in checked.plans for line in (*plan.lines(), "")][:-1])
    if checked.needs_authorization:
        print_err("This is a production target, so `run` needs --authorization. Create one with `drillyard authorize`.")
