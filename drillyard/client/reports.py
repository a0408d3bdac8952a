"""Reports and trends of stored runs."""

from collections.abc import Mapping
from pathlib import Path

from drillyard.errors import Invalid
from drillyard.evidence import regressions
from drillyard.evidence.store import Store
from drillyard.records.result import Result
from drillyard.report import files
from drillyard.report.tables import reported_drills
from drillyard.report.trend import Trend, trends


async def write_report(store: Store, result: Result, path: Path) -> None:
    histories = {drill.run_id: await store.history(drill.run_id) for drill in reported_drills(result)}
    files.write(path, result, histories)


async def read_trends(
    store: Store, drill: str, target: str | None, labels: Mapping[str, str], limit: int
) -> list[Trend]:
    stored = await store.results(drill=drill, target=target, labels=labels, limit=limit)
    found = trends((await regressions.gate_all(store, stored))[::-1])
    if not found:
        raise Invalid(f"no finished run of {drill} matches. Give a drill's name, as `drillyard list` shows it.")
    return found
