"""`export` and `verify`."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from drillyard.errors import Invalid
from drillyard.evidence import bundle
from drillyard.report import words
from drillyard.system import files
from drillyard.system.terminal import say, show


def export(prefix: str, path: Path) -> None:
    if path.is_dir():
        raise Invalid(f"{path} is a folder, where a file's name is needed")
    path.parent.mkdir(parents=True, exist_ok=True)
    # An export that fails half way must not leave a damaged bundle, or replace a good one.
    with files.replacing(path, secret=False) as file:
        chains = asyncio.run(_export(prefix, file))
    say(f"Wrote {path}. Keep each head apart from it, for `verify --head`.")
    show(f"{chain.head}  {chain.run_id}" for chain in chains)


async def _export(prefix: str, file: BinaryIO) -> list[bundle.Chain]:
    # Imported here so that `verify` loads no client of any server.
    from drillyard.client.session import evidence

    async with evidence(say) as store:
        result = await store.result(await store.find(prefix))
        if result is None:
            raise Invalid(f"run {prefix} has just been pruned")
        return await bundle.export(file, result, store.entries)


def verify(path: Path, heads: Sequence[str], as_json: bool) -> int:
    for head in heads:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", head):
            raise Invalid(f"--head {head}: a head is 64 hexadecimal digits")
    found = bundle.verify(path, [head.lower() for head in heads])
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        records = words.count(sum(chain.records for chain in found.chains), "record")
        agreed = [
            f"Verified: the {records} of run {found.run_id} are whole, and give its verdict, {found.verdict}.",
            *(f"  head {chain.head} of {chain.run_id}" for chain in found.chains),
        ]
        lines = agreed if found.ok else [f"{path} does NOT verify:", *(f"  {it}" for it in found.problems)]
        show(map(words.plain, [*lines, *(f"Note: {note}." for note in found.notes)]))
    return 0 if found.ok else 1
