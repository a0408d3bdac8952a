"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DrillSource = Annotated[
    str, typer.Argument(metavar="DRILL", help="A drill or suite file, or a name from `drillyard examples`.")
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, its first characters, or `latest`.")]
NewRunId = Annotated[
    str | None,
    typer.Option("--id", metavar="ID", help="Choose the run's id. If that run exists, follow it and start no other."),
]
TargetSource = Annotated[
    str | None,
    typer.Option("--target", metavar="TARGET", help="Use this target file or built-in target, not the drill's own."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="TARGET", help="A target file or a built-in target's name. Can be repeated."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override a field of the drill, as in load.rate=10/s."),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Label the run, as in commit=4f2a91c.")
]
LabelFilter = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Only runs with this label.")
]
AuthorizationFiles = Annotated[
    list[Path] | None,
    typer.Option("--authorization", metavar="FILE", help="A file from `drillyard authorize`. Production needs one."),
]
Seed = Annotated[
    int | None,
    typer.Option(min=0, max=2**53 - 1, metavar="N", help="Runs with the same seed make the same random choices."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that already exist.")]
Json = Annotated[bool, typer.Option("--json", help="Print the output as one JSON value.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML.")]
Summary = Annotated[Path | None, typer.Option(metavar="FILE", help="Append a Markdown summary, for a CI job's page.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report: .html, .md or .json.")]
NoRegression = Annotated[
    bool, typer.Option("--no-regression", help="Also fail a run that is worse than the last one that passed.")
]
