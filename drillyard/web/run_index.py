"""The list of runs. It is asked for several times a second, so each ended run is read, and gated, only once."""

from dataclasses import dataclass, replace
from datetime import datetime

from drillyard.client.queries import RunFilter
from drillyard.evidence import regressions
from drillyard.evidence.store import Listed, Store
from drillyard.records.requests import NO_REGRESSION
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.web.background import Background

PAGE = 50
_MOST_KEPT = 100_000


@dataclass(frozen=True)
class Row:
    run_id: str
    drill: str
    target: str
    labels: dict[str, str]
    started: datetime
    verdict: str
    """`comparing` for a stored pass that `--no-regression` may yet fail."""
    stopped: bool
    unconfirmed: bool
    reason: str

    @staticmethod
    def of(listed: Listed, result: Result, *, gated: bool) -> "Row":
        undecided = not gated and regressions.awaits_gate(result)
        return Row(
            result.run_id,
            result.drill,
            result.target,
            result.labels,
            listed.started,
            "comparing" if undecided else words.verdict(result),
            result.status == "stopped",
            result.exit_code == 4,
            "" if undecided else words.truncate(result.reason, 400),
        )


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    comparing: int
    """How many more runs may belong on it, once they have been compared."""
    older: datetime | None


class RunIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[Listed, Row] = {}
        self._gating: Background[bool] = Background(1)
        self._to_gate: list[Listed] = []

    async def page(self, wanted: RunFilter) -> Page:
        in_groups = bool(wanted.drill)
        # A run that the gate failed is stored as a pass.
        gated = vars(replace(wanted, verdict="pass", labels={**wanted.labels, **NO_REGRESSION}))
        either = await self._store.listing(**gated, members=in_groups) if wanted.verdict in ("pass", "fail") else []
        listed = await self._store.listing(**vars(wanted), members=in_groups, limit=PAGE + 1 + len(either))
        await self._read(listed[: PAGE + 1])
        listed = sorted({*listed, *either}, key=lambda it: it.started, reverse=True)
        rows, self._to_gate = self._sift(listed, wanted.verdict)
        if self._to_gate:
            await self._gating.get("", self._gate, again=True)
        rows, undecided = self._sift(listed, wanted.verdict)
        older = rows[PAGE - 1].started if len(rows) > PAGE else None
        return Page(rows[:PAGE], len(undecided) * bool(wanted.verdict), older)

    def _sift(self, listed: list[Listed], verdict: str | None) -> tuple[list[Row], list[Listed]]:
        """The rows of one page and one more, and the runs among them that are still to be compared."""
        rows, undecided = [], []
        for run in listed:
            row = self._rows.get(run)
            if row is None or row.verdict == "comparing":
                undecided.append(run)
            if row and verdict in (None, row.verdict):
                rows.append(row)
            if len(rows) > PAGE:
                break
        return rows, undecided

    async def _read(self, listed: list[Listed]) -> None:
        if len(self._rows) > _MOST_KEPT:
            self._rows.clear()
        if new := {run.run_id: run for run in listed if run not in self._rows}:
            for result in await self._store.results_of(list(new)):
                self._rows[new[result.run_id]] = Row.of(new[result.run_id], result, gated=False)

    async def _gate(self) -> bool:
        runs = {run.run_id: run for run in self._to_gate}
        for result in await regressions.gate_all(self._store, await self._store.results_of(list(runs))):
            self._rows[runs[result.run_id]] = Row.of(runs[result.run_id], result, gated=True)
        return True
