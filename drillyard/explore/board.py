"""Where each case of an exploration stands, and the conclusion that follows from that."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from drillyard.explore.cases import Case, Failure
from drillyard.explore.members import Conclusion
from drillyard.explore.stories import Cause
from drillyard.judge.wording import out_of
from drillyard.records.result import Coverage, Finding
from drillyard.spec.faults import Fault

MOST_CASES = 3000
State = Literal["waiting", "harmed", "held", "failed", "suspected", "undecided", "untestable"]
"""`harmed` waits to be run alone. `undecided` was tried and proved nothing. `untestable` cannot be tried."""


@dataclass(eq=False)
class Standing:
    case: Case
    state: State = "waiting"
    note: str = ""
    run_id: str | None = None
    tries: int = 0
    """In rounds that did not decide it."""
    misses: int = 0
    """Jobs on which its fault hit nothing."""
    runs_alone: int = 0
    causes: set[Cause] = field(default_factory=set)
    under_strain: bool = False
    """Its harm was seen in a round where other jobs may have caused it, so a clean run alone clears it."""
    among_kills: bool = False
    """Its harm was seen while other cases were killing shared processes."""
    crowded_out: int = 0
    """How often other jobs may have spoiled its trial."""

    def settle(self, state: State, note: str, run_id: str | None) -> None:
        self.state, self.note, self.run_id = state, note, run_id

    @property
    def complexity(self) -> tuple[int, int]:
        return len(self.case.faults), get_args(Failure).index(self.case.failure)


class Board:
    def __init__(self) -> None:
        self._standings: dict[str, Standing] = {}
        self._by_faults: dict[tuple[int, str], Case] = {}
        self.confirmed: dict[Cause, Finding] = {}

    def add(self, case: Case) -> Standing | None:
        """None if it is there already."""
        key = _key(case.site.entry, case.faults)
        if case.name in self._standings or key in self._by_faults or len(self._standings) >= MOST_CASES:
            return None
        self._standings[case.name], self._by_faults[key] = Standing(case), case
        return self._standings[case.name]

    def __getitem__(self, case: Case) -> Standing:
        return self._standings[case.name]

    def find(self, entry: int, faults: Sequence[Fault]) -> Case | None:
        return self._by_faults.get(_key(entry, faults))

    def __iter__(self) -> Iterator[Standing]:
        return iter(self._standings.values())

    def in_state(self, state: State) -> list[Standing]:
        return [each for each in self._standings.values() if each.state == state]

    @property
    def progress(self) -> tuple[int, int]:
        """How many cases are decided, and how many there are."""
        total = len(self._standings)
        return total - len(self.in_state("waiting")) - len(self.in_state("harmed")), total

    def try_again(self, run_id: str | None) -> None:
        """The cases whose harm in that round is still unexplained."""
        for each in self.in_state("harmed"):
            if each.run_id == run_id and each.causes - self.confirmed.keys():
                each.settle("waiting", "", None)

    def explain(self) -> None:
        """A case whose harm has the cause of a confirmed finding needs no run of its own."""
        for each in self.in_state("harmed") + self.in_state("suspected"):
            if not (each.causes and each.causes <= self.confirmed.keys()):
                continue
            if each.under_strain and each.state == "harmed":
                each.settle("waiting", "", None)  # A quieter round tells whether the harm was its own.
            elif not each.under_strain:
                same = self.confirmed[min(each.causes)].stage
                each.settle("failed", f'the same harm as in "{same}", which was confirmed: {each.note}', each.run_id)

    def conclude(self, doubts: list[str], not_checked: list[str], shortage: str) -> Conclusion:
        """`shortage` says why waiting cases were not tried."""
        dropped = [it for it in self._standings.values() if it.case.optional and it.state in ("waiting", "untestable")]
        listed = [each for each in self._standings.values() if each not in dropped]
        coverage = [_coverage(each, shortage) for each in listed]
        by_note: defaultdict[tuple[State, str], list[Coverage]] = defaultdict(list)
        for each, covered in zip(listed, coverage, strict=True):
            by_note[each.state, covered.note].append(covered)
        doubts = list(doubts)
        for (state, note), cases in sorted(by_note.items(), key=lambda it: it[1][0].outcome != "suspected"):
            which = f'the case "{cases[0].case}"' if len(cases) == 1 else out_of(len(cases), len(listed), "case")
            if cases[0].outcome == "suspected":
                doubts.append(f"{which} may cause harm (run {cases[0].run_id}): {note}")
            elif state == "undecided":
                doubts.append(f"{which} ran, but neither passed nor failed: {note}")
            elif state == "waiting":
                doubts.append(f"{which} could not be tried: {note}")
        reached = {each.case.site.operation for each in listed if each.state != "untestable"}
        for each in listed:
            if each.misses and each.case.site.write and not each.case.after and each.case.site.operation not in reached:
                doubts.append(
                    f"no fault could be made to hit {each.case.site.operation}, because later jobs never made it"
                )
        tally = Counter(case.outcome for case in coverage)
        tried = len(coverage) - tally["not_covered"]
        if not tried and not doubts:
            doubts.append("no case was tried: the target's `limits` forbid every case, or no fault hit anything")
        missed = Counter(case.note for case in coverage if case.outcome == "not_covered")
        return Conclusion(
            summary=f"tried {out_of(tried, len(coverage), 'fault case')}, and {tally['failed'] or 'none'} caused harm",
            findings=list({id(finding): finding for finding in self.confirmed.values()}.values()),
            doubts=list(dict.fromkeys(doubts)),
            coverage=coverage,
            not_checked=[f"{out_of(count, len(coverage), 'case')}: {why}" for why, count in missed.items()]
            + not_checked,
        )


def _key(entry: int, faults: Sequence[Fault]) -> tuple[int, str]:
    return entry, " ".join(fault.model_dump_json(exclude_defaults=True) for fault in faults)


def _coverage(standing: Standing, shortage: str) -> Coverage:
    outcome, note = (
        standing.state if standing.state in ("held", "failed", "suspected") else "not_covered",
        standing.note,
    )
    if standing.state == "harmed":
        outcome, note = "suspected", f"{note}; it could not be run alone to confirm that: {shortage}"
    elif standing.state == "waiting":
        note = shortage
    fields = {"case": standing.case.name, "outcome": outcome, "note": note, "run_id": standing.run_id}
    return Coverage.model_validate(fields)
