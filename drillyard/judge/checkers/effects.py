"""Whether each job caused what it should have, exactly once, by the system's own records."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from drillyard.judge.checkers.statements import MOST_NAMED, Remarks
from drillyard.judge.history import stories
from drillyard.judge.history.jobs import FAILED, OK, UNSENT
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.history.tallies import Tally, tally
from drillyard.judge.stats.columns import MISSING, Codes, Flags
from drillyard.judge.wording import counted, listed
from drillyard.records.evidence import Section
from drillyard.records.result import Effects, Finding


@dataclass(frozen=True)
class _Account:
    """What the jobs' rows come to, if they ended in given states."""

    owed: Flags
    complete: Flags


class Ledger:
    def __init__(self, history: History, remarks: Remarks, *, settled: bool) -> None:
        """`settled`: the system had its time, so that a row that is missing now is missing for good."""
        self._history, self._remarks, self._settled = history, remarks, settled
        self._jobs = history.jobs
        self._baseline = self._jobs.due < (history.baseline_span or (0, -np.inf))[1]
        self._state = history.log.variable(self._jobs, "state")
        self._tallies: list[Tally] = []

    def effects(self) -> Effects:
        history, jobs, remarks = self._history, self._jobs, self._remarks
        if not history.target.effects or not history.load:
            return Effects()
        readings = {name: self._read("effects", name, f"effect {name}") for name in history.target.effects}
        self._tallies = tallies = [
            tally(history, name, history.target.effects[name], reading) for name, reading in readings.items() if reading
        ]
        matched = [self._matches(f"effect {it.name}", it.present, it.due_in(self._state) & it.owes) for it in tallies]
        for it in tallies:
            if len(jobs) and not it.applies.any():
                remarks.doubts.append(f"effect {it.name} was due for no job: check the values in its `when`")
        read = len(tallies) == len(readings) and all(matched) and all(it.applies.any() for it in tallies)
        excused, excusable = self._dispositions()
        whole = self._settled and read and excused is not None

        for it in tallies:
            self._find("duplicate", it.duplicate, it.name, f"had the effect {it.name} more than once")
        ok, failed = jobs.outcome == OK, jobs.outcome == FAILED
        unfinished = ~ok & ~failed & (jobs.outcome != UNSENT)
        some = self._any(it.present & it.applies for it in tallies)
        known, guessed = self._account(self._state), self._guess(unfinished)
        owed = (ok & known.owed) | (unfinished & guessed.owed)
        stray = self._any(it.present & it.applies & (it.states is None or ~it.due_in(self._state)) for it in tallies)
        omitted = owed & ~some & (ok | jobs.accepted)
        partial = (ok & some & ~known.complete) | (unfinished & some & ~guessed.complete) | (failed & stray)
        joined = ~self._any(it.applies & ~it.joined & (unfinished | it.due_in(self._state)) for it in tallies)
        unverifiable = (owed & ~joined) | ((omitted | partial) & ~failed & ~excusable)
        wrong = (joined | failed) & excusable & whole
        disposed = (omitted | partial) & wrong & (excused if excused is not None else False)
        omitted, partial = omitted & wrong & ~disposed, partial & wrong & ~disposed

        names = listed([it.name for it in tallies if (it.present & partial & failed).any()])
        self._find("partial", partial & failed, names, f"failed, and yet had the effect {names}")
        surplus = self._any(it.present & it.applies & (it.extra | (ok & ~it.due_in(self._state))) for it in tallies)
        names = listed([it.name for it in tallies if (it.present & partial & ~failed & surplus).any()])
        self._find("partial", partial & ~failed & surplus, names, f"had an effect that was not due, in {names}")
        names = self._lacking(half := partial & ~failed & ~surplus, unfinished)
        self._find("partial", half, names, f"had only some of the effects that were due, with {names} incomplete")
        names = self._lacking(omitted, unfinished)
        self._find("omission", omitted, names, f"had been taken on, and never had the effect {names}")

        unjoined = self._say_unverifiable(unverifiable, ok | jobs.accepted)
        duplicate = self._any(it.duplicate for it in tallies)
        remarks.measure("duplicates", failed=bool(duplicate.any()), proved=self._settled and read and not unjoined)
        remarks.measure("omissions", failed=bool(omitted.any()), proved=whole and not unjoined)
        remarks.measure("state", failed=bool(partial.any()), proved=whole and not unjoined)
        kinds = {
            "duplicates": duplicate,
            "omissions": omitted,
            "partial": partial,
            "unverifiable": unverifiable,
            "disposed": disposed,
        }
        return Effects.model_validate(
            {kind: self._ids(flags) for kind, flags in kinds.items()}
            | {
                "counts": {kind: int(flags.sum()) for kind, flags in kinds.items()},
                "horizon": history.settled.horizon if history.settled else None,
            }
        )

    def evidence(self, steps: stories.Steps | None) -> None:
        """Whether what each job did can be told from the system's steps. Call it after `effects`."""
        source = self._history.target.steps
        if not source or not self._history.load:
            return
        if not self._read("steps", "steps", "the steps") or steps is None:
            self._remarks.measure("evidence")
            return
        traced = np.bincount(steps.job, minlength=len(self._jobs)) > 0
        acted = (self._jobs.outcome == OK) | self._any(it.present for it in self._tallies)
        whole = self._matches("the steps", traced, acted) and self._settled
        untraced = acted & ~traced & self._history.joinable(source) & whole
        self._remarks.measure("evidence", failed=bool(untraced.any()), proved=whole)
        if untraced.any():
            self._remarks.warnings.append(
                f"{counted(int(untraced.sum()), 'job')} acted and left no step, such as {self._ids(untraced)[0]}"
            )

    def _any(self, flags: Iterable[Flags]) -> Flags:
        found = np.zeros(len(self._jobs), np.bool_)
        for more in flags:
            found |= more
        return found

    def _read(self, section: Section, name: str, title: str) -> Reading | None:
        reading = self._history.final(section, name)
        if reading and reading.error:
            self._remarks.doubts.append(f"{title} could not be read: {reading.error}")
            return None
        if not reading and self._history.settled:
            self._remarks.doubts.append(f"there is no final reading of {title}")
        return reading

    def _matches(self, title: str, present: Flags, due: Flags) -> bool:
        """A source that knows nothing of the healthy jobs is the wrong source, or is joined wrongly."""
        owed_in_baseline = (due & self._baseline & (self._jobs.outcome == OK)).any()
        if (present & self._baseline if owed_in_baseline else present).any():
            return True
        self._remarks.doubts.append(f"no row of {title} matches a baseline job: check the source and its job_id")
        return False

    def _dispositions(self) -> tuple[Flags | None, Flags]:
        """The jobs that the system shows as deferred or compensated, and those for which that can be told."""
        source, nobody = self._history.target.dispositions, self._any([])
        if not source:
            return nobody, ~nobody
        if not (reading := self._read("dispositions", "dispositions", "the dispositions")):
            return None, ~nobody
        owners = self._history.owners(source, reading)
        return np.bincount(owners[owners != MISSING], minlength=len(nobody)) > 0, self._history.joinable(source)

    def _account(self, state: Codes) -> _Account:
        due = [(it, it.due_in(state)) for it in self._tallies]
        wrong = self._any(np.where(flags, it.missing | it.extra, it.applies & it.present) for it, flags in due)
        return _Account(self._any(flags & it.owes for it, flags in due), ~wrong)

    def _guess(self, unfinished: Flags) -> _Account:
        """A job with no final state is taken to be headed for one that its kind of job was seen to reach."""
        named = {code for it in self._tallies if it.states is not None for code in it.states.tolist()}
        if not named or not unfinished.any():
            return self._account(self._state)
        ok, kinds = self._jobs.outcome == OK, self._jobs.mix
        unseen = ~np.isin(kinds, kinds[ok])
        owed, complete = self._any([]), self._any([])
        for state in sorted(named | set(np.unique(self._state[ok]).tolist())):
            account = self._account(np.full(len(kinds), state, np.int32))
            reached = np.isin(kinds, kinds[ok & (self._state == state)])
            owed |= account.owed & (reached | (unseen & (state in named)))
            complete |= account.complete & (reached | (state in named))
        return _Account(owed, complete)

    def _lacking(self, jobs: Flags, unfinished: Flags) -> str:
        due = [(it, it.due_in(self._state) | (unfinished & it.applies)) for it in self._tallies]
        return listed([it.name for it, flags in due if (jobs & flags & it.missing).any()])

    def _say_unverifiable(self, unverifiable: Flags, taken_on: Flags) -> bool:
        """A job that the system never took on owes nothing. Any other keeps the run from passing."""
        for flags, remarks, kind in (
            (unverifiable & taken_on, self._remarks.doubts, "that the system took on"),
            (unverifiable & ~taken_on, self._remarks.warnings, "of unknown outcome"),
        ):
            if flags.any():
                remarks.append(
                    f"the effects of {counted(int(flags.sum()), 'job')} {kind} cannot be verified, "
                    f"for want of a key of its own to join on, such as {self._ids(flags)[0]}"
                )
        return bool((unverifiable & taken_on).any())

    def _ids(self, flags: Flags) -> list[str]:
        return self._history.ids(self._jobs[np.flatnonzero(flags)[:MOST_NAMED]])

    def _find(self, kind: Literal["duplicate", "partial", "omission"], flags: Flags, subject: str, text: str) -> None:
        if not flags.any():
            return
        # A job that was due before a fault may have been under way when it came.
        met = np.fmax(self._jobs.due[flags], self._jobs.ended[flags])
        stages = {self._history.stage_at(float(time)) for time in (met.min(), met.max())}
        self._remarks.findings.append(
            Finding(
                kind=kind,
                text=f"{counted(int(flags.sum()), 'job')} {text}",
                subject=subject,
                stage=stages.pop() if len(stages) == 1 else None,
                jobs=self._ids(flags),
            )
        )
