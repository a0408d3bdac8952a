"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DrillSource = Annotated[str, typer.Argument(metavar="DRILL", help="A drill or suite file, or a built-in one's name.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
TargetSource = Annotated[
    str | None, typer.Option("--target", metavar="TARGET", help="A target file or built-in name, for the drill's own.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="PATH=VALUE", help="Change a field, as in load.rate=10/s.")
]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="As in commit=4f2a91c.")]
AuthorizationFiles = Annotated[
    list[Path] | None, typer.Option("--authorization", metavar="FILE", help="Written by `authorize`, for production.")
]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**53 - 1, metavar="N", help="The same seed gives the same jitter and picks.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]
Summary = Annotated[Path | None, typer.Option(metavar="FILE", help="Append a Markdown summary, for a CI job's page.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report: .html, .md or .json.")]
