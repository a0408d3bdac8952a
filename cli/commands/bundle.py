"""`export` and `verify`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from drillyard.cli.commands.options import (
    Json,
    RunId,
)
from drillyard.errors import Invalid
from drillyard.system.terminal import print_err, print_out


def export(
    run: RunId, output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The zip file to write.")]
) -> None:
    """Write a run's drill, evidence and result to a zip bundle.

    It prints the head of each drill's evidence: a hash that changes if any record is changed.
    """
    from drillyard.cli import arguments
    from drillyard.cli.commands.database import with_store
    from drillyard.client import bundles

    arguments.prepare_output(output)
    chains = with_store(lambda store: bundles.export(store, run, output))
    print_err(
        f"Wrote {output}. Store each hash below separately from the bundle. "
        "`drillyard verify --head HASH` can then prove that the evidence is unchanged."
    )
    print_out(f"{chain.head}  {chain.run_id}" for chain in chains)


def verify(
    bundle: Annotated[Path, typer.Argument(metavar="FILE", help="A bundle that `export` wrote.")],
    heads: Annotated[
        list[str] | None,
        typer.Option("--head", metavar="HASH", help="A hash that `export` printed. The evidence must match it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that a bundle is intact and supports its verdict.

    It checks the hash chain and judges the evidence again. It needs no server, and exits 1 if anything disagrees.
    """
    from drillyard.evidence.bundle import verify
    from drillyard.report import words

    for head in heads or []:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", head):
            raise Invalid(f"--head {head}: give the 64 hexadecimal digits that `drillyard export` printed")
    found = verify(bundle, [head.lower() for head in heads or []])
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        records = words.count(sum(chain.records for chain in found.chains), "record")
        agreed = [
            f"Verified: the {records} of run {found.run_id} are intact, and support its verdict, {found.verdict}.",
            *(f"  head {chain.head} of {chain.run_id}" for chain in found.chains),
        ]
        lines = agreed if found.ok else [f"{bundle} does NOT verify:", *(f"  {it}" for it in found.problems)]
        print_out(map(words.printable, [*lines, *(words.sentence(f"Note: {note}") for note in found.notes)]))
    raise typer.Exit(0 if found.ok else 1)
