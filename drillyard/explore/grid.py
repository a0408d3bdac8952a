"""An exploration as a picture: who calls what, and how each call stands under each kind of failure.

Nothing stores the cases before the exploration ends, so they are worked out again from its drills.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import get_args

from drillyard.explore import trials
from drillyard.explore.cases import Failure
from drillyard.explore.matrix import Matrix
from drillyard.explore.members import Member
from drillyard.judge.history.jobs import PENDING
from drillyard.judge.history.run import History
from drillyard.records.result import Coverage, Result

_STATES = {"harmed": "suspected", "undecided": "not_covered", "untestable": "not_covered"}


@dataclass(frozen=True)
class Cell:
    case: str
    state: str
    """An outcome of `Coverage` or, while the exploration runs, `waiting`, `running` or `ended`."""
    note: str
    run_id: str | None
    job_id: str | None


@dataclass(frozen=True)
class Grid:
    calls: dict[tuple[str, str], int]
    """How many different calls each process makes on each link."""
    protocols: dict[str, str]
    failures: list[str]
    rows: dict[str, dict[str, list[Cell]]]
    """By call, and then by failure."""
    others: list[Coverage]
    """The result's cases that have no place in the rows, as when another release chose them."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(cell.state for row in self.rows.values() for cells in row.values() for cell in cells)


class GridBuilder:
    def __init__(self) -> None:
        self._matrix: Matrix | None = None
        self._jobs: dict[tuple[str | None, str], str] = {}
        """By run and case."""

    def take(self, result: Result, history: History) -> None:
        """Give it each of the exploration's drills that has ended, in order."""
        if not (history.is_open and history.drill.exploring and history.load):
            return
        self._matrix = self._matrix or Matrix(history.drill, history.target)
        self._jobs |= {(result.run_id, case): job for case, (job, _) in self._tried_in(history).items()}
        self._matrix.take(Member(result), history)

    def _tried_in(self, history: History) -> dict[str, tuple[str, str]]:
        """Each case's job and state. Of several jobs, one that a fault hit is preferred."""
        if not (self._matrix and history.is_open and history.attempts and (began := history.attempts[-1].injected)):
            return {}
        jobs, hits = trials.jobs_since(history, began.at), history.attempts[-1].hits
        ids, found = history.ids(jobs), {}
        placed = trials.cases_by_place(history, self._matrix.board.find)
        for place, (case, _) in sorted(placed.items(), key=lambda it: all(hits[fault] for fault in it[1][1])):
            if case and place < len(ids):
                found[case.name] = (ids[place], "running" if jobs.outcome[place] == PENDING else "ended")
        return found

    def grid(self, exploration: Result, under_way: History | None) -> Grid:
        covered = {it.case: it for it in exploration.coverage}
        now = self._tried_in(under_way) if under_way else {}
        confirming = {it.stage: it.run_id for it in exploration.findings}
        rows: defaultdict[str, defaultdict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for standing in self._matrix.board if self._matrix else ():
            case, state = standing.case, _STATES.get(standing.state, standing.state)
            note, run_id = standing.note, standing.run_id
            if exploration.status != "running":
                if not (final := covered.pop(case.name, None)):
                    continue
                state, note, run_id = final.outcome, final.note, confirming.get(case.name, final.run_id)
            job = self._jobs.get((run_id, case.name))
            if under_way and state == "waiting" and case.name in now:
                (job, state), run_id = now[case.name], under_way.opened.run_id
            rows[str(case.site)][case.failure].append(Cell(case.name, state, note, run_id, job))
        sites = clean.sites if self._matrix and (clean := self._matrix.clean) else []
        made = dict.fromkeys((site.process, site.operation) for site in sites)
        return Grid(
            Counter((process or "", operation.link) for process, operation in made),
            {site.operation.link: "model" if site.use else site.protocol_name for site in sites},
            [failure for failure in get_args(Failure) if any(failure in row for row in rows.values())],
            {call: dict(row) for call, row in rows.items()},
            list(covered.values()),
        )
