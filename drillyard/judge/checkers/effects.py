"""Whether each job caused each of its effects exactly once, according to the system's own ledgers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from drillyard.judge.checkers import sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Doubt,
    Measured,
    Statement,
    Warn,
)
from drillyard.judge.history.jobs import FAILED, OK, UNSENT
from drillyard.judge.history.tallies import unacknowledged
from drillyard.judge.stats.columns import Codes, Flags
from drillyard.judge.wording import listed, out_of
from drillyard.records.result import Effects, Finding, Harm


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    horizon = history.settled.horizon if history.settled else None
    if run.records_expected and history.target.ledgers and history.load:
        yield from _Audit(run).statements(horizon)
    else:
        yield Effects(horizon=horizon)


@dataclass(frozen=True)
class _Balance:
    """For each job, given the state that it ended in: whether it needs any row, and whether its rows are right."""

    expected: Flags
    complete: Flags


class _Audit:
    def __init__(self, run: Analysis) -> None:
        self._history, self._settled, self._tallies = run.history, run.settled, run.tallies
        self._jobs = run.history.jobs
        self._sent = self._jobs.outcome != UNSENT
        self._state = run.history.log.variable(self._jobs, "state")
        # A job that finished after its deadline is held to the state that it ended in.
        self._ok, self._failed = (
            (self._jobs.outcome == OK) | run.late["ok"],
            (self._jobs.outcome == FAILED) | run.late["failed"],
        )
        states = run.history.followed_up.states if run.history.followed_up else {}
        self._state[run.history.positions(states)] = run.history.texts.codes(states.values())
        self._backlog = bool(run.history.followed_up and run.history.followed_up.still_finishing)

    def statements(self, horizon: float | None) -> Iterator[Statement]:
        history, jobs, tallies = self._history, self._jobs, self._tallies
        doubts = list(self._ledger_doubts())
        read = not doubts and len(tallies) == len(history.target.ledgers) and all(it.applies.any() for it in tallies)
        excused, excusable, more_doubts = sources.dispositions(history)
        yield from doubts + more_doubts
        # A duplicate is proved by its rows. A missing row proves something only if the records can be relied on.
        reliable = self._settled and read and excused is not None and not self._backlog

        for it in tallies:
            text = (
                f"duplicate {it.name} in {self._of_sent(it.duplicate)}: "
                "the ledger shows it more than once for the same job"
            )
            yield from self._finding("duplicate", it.duplicate, [it.name], text)
        ok, failed = self._ok, self._failed
        unfinished = ~ok & ~failed & self._sent
        accepted = ok | jobs.accepted
        some = self._any(it.present & it.applies for it in tallies)
        known, guessed = self._balance(self._state), self._guess(unfinished)
        expected = (ok & known.expected) | (unfinished & guessed.expected)
        stray = self._any(it.present & it.applies & (it.states is None or ~it.due_in(self._state)) for it in tallies)
        omitted = expected & ~some & accepted
        partial = (ok & some & ~known.complete) | (unfinished & some & ~guessed.complete) | (failed & stray)
        joined = ~self._any(it.applies & ~it.joined & (unfinished | it.due_in(self._state)) for it in tallies)
        unverifiable = (expected & ~joined) | ((omitted | partial) & ~failed & ~excusable)
        provable = (joined | failed) & excusable & reliable
        disposed = (omitted | partial) & provable & (excused if excused is not None else False)
        omitted, partial = omitted & provable & ~disposed, partial & provable & ~disposed

        yield from self._partial_findings(partial, ok, failed, unfinished)
        names, lost = (
            self._lacking(omitted, unfinished),
            out_of(int(omitted.sum()), int(accepted.sum()), "accepted job"),
        )
        yield from self._finding(
            "omission", omitted, names, f"the system lost {lost}: no {listed(names, 'or')} was recorded"
        )

        # A job that the system never accepted need not have any effect, so it does not keep the run from passing.
        if unjoined := (unverifiable & accepted).any():
            yield Doubt(
                self._unmatched(unverifiable & accepted, "the system accepted them, so work may have been lost"),
                jobs=tuple(sources.ids(history, unverifiable & accepted)),
            )
        if (unverifiable & ~accepted).any():
            yield Warn(self._unmatched(unverifiable & ~accepted, "the system was not seen to accept them"))
        duplicate = self._any(it.duplicate for it in tallies)
        yield Measured.of("duplicates", failed=bool(duplicate.any()), proved=self._settled and read and not unjoined)
        yield Measured.of("omissions", failed=bool(omitted.any()), proved=reliable and not unjoined)
        yield Measured.of("state", failed=bool(partial.any()), proved=reliable and not unjoined)
        kinds = {
            "duplicates": duplicate,
            "omissions": omitted,
            "partial": partial,
            "unverifiable": unverifiable,
            "disposed": disposed,
            "unacknowledged": unacknowledged(history, [] if history.first_rules else tallies),
        }
        yield Effects.model_validate(
            {kind: sources.ids(history, flags) for kind, flags in kinds.items()}
            | {"counts": {kind: int(flags.sum()) for kind, flags in kinds.items()}, "horizon": horizon}
        )

    def _ledger_doubts(self) -> Iterator[Doubt]:
        history = self._history
        for name in history.target.ledgers:
            yield from sources.read(history, "effects", name, f"the ledger of effect {name}")[1]
        for it in self._tallies:
            title, expected = f"the ledger of effect {it.name}", it.due_in(self._state) & it.expected
            wrong = sources.mismatch(history, title, it.present, expected)
            yield from wrong if wrong or history.first_rules else sources.incomplete(history, title, it, expected)
        for it in self._tallies:
            if len(self._jobs) and not it.applies.any():
                yield Doubt(
                    f"effect {it.name} was not checked, because no job matches its `when`: check the values there"
                )

    def _any(self, flags: Iterable[Flags]) -> Flags:
        return sources.any_of(self._history, flags)

    def _balance(self, state: Codes) -> _Balance:
        due = [(it, it.due_in(state)) for it in self._tallies]
        wrong = self._any(np.where(flags, it.missing | it.extra, it.applies & it.present) for it, flags in due)
        return _Balance(self._any(flags & it.expected for it, flags in due), ~wrong)

    def _guess(self, unfinished: Flags) -> _Balance:
        """A job with no final state is assumed to be heading for one that other jobs of its `mix` entry reached."""
        named = {code for it in self._tallies if it.states is not None for code in it.states.tolist()}
        if not named or not unfinished.any():
            return self._balance(self._state)
        ok, kinds = self._ok, self._jobs.mix
        unseen = ~np.isin(kinds, kinds[ok])
        expected, complete = self._any([]), self._any([])
        for state in sorted(named | set(np.unique(self._state[ok]).tolist())):
            balance = self._balance(np.full(len(kinds), state, np.int32))
            reached = np.isin(kinds, kinds[ok & (self._state == state)])
            expected |= balance.expected & (reached | (unseen & (state in named)))
            complete |= balance.complete & (reached | (state in named))
        return _Balance(expected, complete)

    def _lacking(self, jobs: Flags, unfinished: Flags) -> list[str]:
        due = [(it, it.due_in(self._state) | (unfinished & it.applies)) for it in self._tallies]
        return [it.name for it, flags in due if (jobs & flags & it.missing).any()]

    def _partial_findings(self, partial: Flags, ok: Flags, failed: Flags, unfinished: Flags) -> Iterator[Finding]:
        tallies, jobs = self._tallies, partial & failed
        names = [it.name for it in tallies if (it.present & jobs).any()]
        text = f"{self._of_sent(jobs)} reported failure but took effect anyway: the ledger shows {listed(names)}"
        yield from self._finding("partial", jobs, names, text)
        surplus = self._any(it.present & it.applies & (it.extra | (ok & ~it.due_in(self._state))) for it in tallies)
        jobs = partial & ~failed & surplus
        names = [it.name for it in tallies if (it.present & jobs).any()]
        text = (
            f"unexpected effect in {self._of_sent(jobs)}: the ledger of {listed(names, 'or')} has a row that the "
            "job's final state or list of items did not call for"
        )
        yield from self._finding("partial", jobs, names, text)
        jobs = partial & ~failed & ~surplus
        names = self._lacking(jobs, unfinished)
        text = (
            f"incomplete work in {self._of_sent(jobs)}: some effects happened, but rows are missing for {listed(names)}"
        )
        yield from self._finding("partial", jobs, names, text)

    def _of_sent(self, flags: Flags) -> str:
        return out_of(int(np.count_nonzero(flags)), int(np.count_nonzero(self._sent | flags)), "job")

    def _unmatched(self, flags: Flags, which: str) -> str:
        return (
            f"cannot match {self._of_sent(flags)} to ledger rows: their `equals` value is missing or not unique "
            f"(for example, job {sources.ids(self._history, flags)[0]}); {which}"
        )

    def _finding(self, kind: Harm, flags: Flags, effects: list[str], text: str) -> Iterator[Finding]:
        return sources.finding(self._history, kind, flags, listed(effects), text)
