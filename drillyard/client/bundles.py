"""Exports a run as a bundle. `drillyard.evidence.bundle` verifies one, and needs no server."""

from pathlib import Path

from drillyard.client.queries import stored_result
from drillyard.evidence import bundle
from drillyard.evidence.store import Store
from drillyard.system import files


async def export(store: Store, prefix: str, path: Path) -> list[bundle.Chain]:
    """Returns the hash chain of each drill in the run."""
    result = await stored_result(store, prefix)
    # An export that fails half way must not leave a damaged bundle, or replace a good one.
    with files.replacing(path, secret=False) as file:
        return await bundle.export(file, result, store.entries)
