"""`doctor`."""

import typer

from drillyard.cli.commands.options import (
    Json,
    Targets,
)
from drillyard.system.terminal import print_out


def doctor(target: Targets = None, as_json: Json = False) -> None:
    """Check your setup, and say how to fix what is wrong.

    It tries each server that your settings and targets name, and starts none. Exits 3 if a check fails.
    """
    import asyncio
    import json
    from dataclasses import asdict

    from drillyard.cli import arguments
    from drillyard.client.doctor import diagnose

    diagnoses = asyncio.run(diagnose(arguments.targets(target or [])))
    if as_json:
        print(json.dumps({"checks": [asdict(each) for each in diagnoses]}))
    else:
        for each in diagnoses:
            print_out([f"{each.status:<8}{each.name}: {each.detail}"])
            print_out([f"{'':<8}{each.advice}"] if each.advice else [])
    raise typer.Exit(3 if any(each.status == "failed" for each in diagnoses) else 0)
