"""Tries each way of failing at each call: many cases to a drill, each on its own job, then each suspect alone.

It is a pure function of the drills that have run, so any worker can continue it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Literal

from drillyard.explore import lanes, rounds, stories, trials
from drillyard.explore.board import Board, Standing
from drillyard.explore.cases import Case
from drillyard.explore.clean import Clean
from drillyard.explore.costs import Costs
from drillyard.explore.gaps import never_explored, watching_problem, why_no_call, with_blind_spots
from drillyard.explore.learning import Learner
from drillyard.explore.members import Conclusion, Member
from drillyard.explore.rounds import Rounds
from drillyard.explore.trials import Round, Trial
from drillyard.judge.history.run import History
from drillyard.records.result import Finding
from drillyard.spec import policy, validation
from drillyard.spec.drill import Drill, Exploring, Load
from drillyard.spec.target import Target

_MOST_SECONDS_IN_A_ROUND = 150.0
_TRIES, _RUNS_ALONE = 3, 2
_JOBS_TO_CONFIRM = rounds.CLEAN_JOBS + 1


class Matrix:
    def __init__(self, pattern: Drill, target: Target) -> None:
        assert isinstance(pattern.load, Load)
        self._pattern, self._target, self.board = pattern, target, Board()
        self._jobs_left = pattern.load.max_jobs or math.inf
        self._costs = Costs(pattern)
        self._rounds: Rounds
        self._learner: Learner | None = None
        self._watch_in_turn = pattern.load.concurrency == 1
        self._halves: list[list[Standing]] = []
        """Of rounds whose trouble named no job."""
        self._restart = self._jobs_collide = False
        self._failed_starts = 0
        self._stop_reason = ""
        self._warnings: list[str] = []
        self._new_links: dict[str, None] = {}

    @property
    def clean(self) -> Clean | None:
        """None until a job's calls have been learned."""
        return self._rounds.clean if self._learner else None

    def needs_history(self, member: Member) -> bool:
        return True

    def take(self, member: Member, history: History | None) -> None:
        # An exploration that 0.1.0 began has drills of another kind. It starts again.
        if history is None or not history.is_open or not (exploring := history.drill.exploring):
            return None
        self._jobs_left -= history.job_count
        self._costs.take(history)
        if exploring.role == "watch":
            return self._learn(member, history)
        seen = trials.read(history, self.board.find, self._rounds.clean.seconds)
        self._failed_starts = 0 if any(trial.finished for trial in seen.trials) else self._failed_starts + 1
        if (self._failed_starts >= _TRIES or member.result.verdict == "refused") and not member.cut_off:
            self._stop_reason = f"run {member.result.run_id} could not try any case: {member.result.reason}"
        self._new_links |= dict.fromkeys(seen.new_links)
        for trial in seen.trials:
            self._costs.note(trial, self._rounds.clean)
        self._restart = not seen.trials or bool(seen.doubts or seen.findings) or seen.strained
        if not member.cut_off:
            crowded = not (history.load and history.load.one_at_a_time)
            self._take_round(seen, crowded=crowded) if exploring.role == "cases" else self._take_run_alone(seen)
        self.board.explain()
        return None

    def next(self, left: float) -> Drill | None:
        return (drill := self._choose(left)) and self._costs.within_caps(drill)

    def _choose(self, left: float) -> Drill | None:
        """A new kind of harm is confirmed first. More of a known kind wait until every case has been tried."""
        if self._stop_reason:
            return None
        if self._learner is None:
            drill = rounds.watch(self._pattern, self._target, in_turn=self._watch_in_turn)
            return drill if drill.counted and (drill.counted.jobs or 0) <= self._jobs_left else None
        known = {finding.kind for finding in self.board.confirmed.values()}
        suspects = sorted(self.board.in_state("harmed"), key=lambda it: (it.runs_alone, it.complexity))
        suspects = [it for it in suspects if self._fits([it.case], left, reserve=False)]
        urgent = [it for it in suspects if {cause[0] for cause in it.causes} - known]
        # After the cap, a suspect can still be confirmed from the recording.
        if not (urgent or self._costs.cap_reached) and (cases := self._next_round(left)):
            return self._rounds.round(cases, self._progress("cases"))
        return self._rounds.alone((urgent or suspects)[0].case, self._progress("confirm")) if suspects else None

    def conclude(self) -> Conclusion:
        few_jobs = self._jobs_left < 2 * _JOBS_TO_CONFIRM + 1
        shortage = "the jobs ran out; raise --max-jobs" if few_jobs else "the time ran out; raise --budget"
        shortage = self._costs.cap_reached or shortage
        doubts = [self._stop_reason] if self._stop_reason else []
        if self._learner is None:
            return Conclusion("", doubts=doubts or [f"no case was tried, because {shortage}"])
        clean = self._rounds.clean
        gaps = never_explored(clean, self._target, [it for it in self._new_links if it not in clean.unreadable])
        concluded = self.board.conclude(doubts, gaps, "the exploration ended early" if doubts else shortage)
        return with_blind_spots(
            replace(concluded, warnings=list(dict.fromkeys(self._warnings)), costs=self._costs.highest),
            clean,
            self._target,
        )

    def _learn(self, member: Member, history: History) -> None:
        if member.cut_off:
            return
        in_turn, problem = self._watch_in_turn, watching_problem(member.result)
        clean = None if problem else Clean.of(history)
        # Two jobs at once may be too many for the system, or may hide whose calls are whose.
        if not in_turn and member.result.verdict != "refused" and (clean is None or clean.untied):
            self._watch_in_turn, self._jobs_collide = True, clean is None
            return
        if clean is None or not clean.sites:
            self._stop_reason = problem or why_no_call(history)
            return
        if self._jobs_collide:
            clean = replace(clean, concurrency=1)
            self._warnings.append("jobs went wrong when two ran at once with no fault, so they ran one at a time")
        self._warnings += member.result.warnings if self._target.intercept else []
        self._rounds = Rounds(self._pattern, self._target, clean)
        self._learner = Learner(clean, self._target, self._rounds.deadline)
        self._add(self._learner.first_cases())

    def _add(self, cases: Iterable[Case]) -> None:
        for standing in filter(None, map(self.board.add, cases)):
            drill = self._rounds.alone(standing.case, Exploring(role="confirm"))
            objections = [message for _, message in validation.problems(drill, self._target)]
            stage = f"stage {standing.case.name}"
            objections += [it.replace(stage, "it") for it in policy.standing_objections(drill, self._target)]
            if standing.case.waits >= (self._target.limits.fault_duration or math.inf):
                objections.append("it would last longer than the target's limits.fault_duration")
            if objections:
                standing.settle("untestable", objections[0], None)

    def _take_round(self, seen: Round, *, crowded: bool) -> None:
        standings = [self.board[trial.case] for trial in seen.trials]
        self._halves = [half for half in self._halves if not set(half) & set(standings)]
        eased = seen.strained and crowded
        if eased:
            self._rounds = replace(self._rounds, easing=self._rounds.easing * 2)
        self._warnings += [
            f"in run {seen.trials[0].run_id}, a job that met no fault went wrong, perhaps from overload: {it.text}"
            for it in seen.harm_with_no_fault[:1]
        ]
        unclear = []
        for trial, standing in zip(seen.trials, standings, strict=True):
            findings = trial.findings + (seen.findings if len(set(standings)) == 1 else [])
            if findings and any(trial.hits):
                standing.causes = {stories.cause_of(finding, trial.case) for finding in findings}
                others_may_be_to_blame = trial.disturbed or trial.left_unanswered
                standing.crowded_out += crowded and others_may_be_to_blame
                standing.under_strain = eased or (crowded and others_may_be_to_blame)
                standing.among_kills = crowded and trial.case.lane == "crashes"
                standing.settle("harmed", findings[0].text, trial.run_id)
                self._learn_from(trial, held=False)
            elif standing.state != "waiting":
                continue
            elif seen.findings and len(set(standings)) > 1:
                unclear.append(standing)
            elif trial.finished and (
                trial.disturbed or (crowded and trial.doubts and (eased or trial.left_unanswered))
            ):
                # The other jobs may be to blame, as when an upstream serves one connection at a time.
                standing.crowded_out += 1
            else:
                self._decide(standing, trial, seen.doubts)
                unclear += [standing] * bool(seen.doubts and standing.state == "waiting")
        unclear = [it for it in dict.fromkeys(unclear) if it.state == "waiting"]
        self._halves += filter(None, [unclear[: len(unclear) // 2], unclear[len(unclear) // 2 :]])

    def _decide(self, standing: Standing, trial: Trial, doubts: list[str]) -> None:
        """For a trial that did no harm."""
        hit = all(trial.hits)
        if trial.finished and hit and not doubts:
            standing.settle("suspected" if trial.doubts else "held", next(iter(trial.doubts), ""), trial.run_id)
            if trial.case.failure in ("long silence", "stall") and trial.outcome == "timeout":
                self._warnings.append(
                    f"a job waited until its deadline for a reply on link {trial.case.site.operation.link}, "
                    "so its client may have no timeout"
                )
            return self._learn_from(trial, held=not trial.doubts)
        missed = trial.finished and not hit
        # More jobs hardly help if the call was made and the fault still missed, as when a message has no receiver.
        futile = missed and not (trial.case.kills or trial.case.after) and bool(trial.calls_of_the_site)
        standing.misses += missed * (_TRIES if futile else 1)
        standing.tries += bool(trial.outcome) and not missed
        standing.crowded_out += missed and trial.case.lane == "crashes" and standing.misses > _TRIES
        if standing.misses >= lanes.misses_allowed(trial.case, slow=self._rounds.clean.slow):
            standing.settle("untestable", "its fault hit nothing, so the case was not tested", trial.run_id)
        elif standing.tries >= _TRIES:
            standing.settle("undecided", doubts[-1] if doubts else "its job was interrupted each time", trial.run_id)
        return None

    def _take_run_alone(self, seen: Round) -> None:
        for trial in seen.trials:
            standing = self.board[trial.case]
            standing.runs_alone += 1
            findings = [it for it in trial.findings + seen.findings if it not in seen.harm_with_no_fault]
            suspected_in, tested = standing.run_id, trial.finished and all(trial.hits) and not seen.doubts
            if harmed := bool(findings and any(trial.hits)):
                self._confirm(trial, findings)
            if standing.among_kills and tested and standing.causes - self.board.confirmed.keys():
                # The kills did together what this one does not do alone. The rest are tried again, further apart.
                self._rounds = replace(self._rounds, kill_easing=self._rounds.kill_easing * 2)
                self.board.try_again(suspected_in)
            if harmed:
                standing.settle("failed", findings[0].text, trial.run_id)
            elif tested and (standing.under_strain or standing.among_kills):
                self._decide(standing, trial, [])
            elif standing.runs_alone >= _RUNS_ALONE:
                note = f"{standing.note}; that did not happen again when the case was run alone"
                standing.settle("suspected", note, standing.run_id)

    def _confirm(self, trial: Trial, findings: list[Finding]) -> None:
        confirmed = self.board.confirmed
        by_kind: defaultdict[str, list[Finding]] = defaultdict(list)
        for finding in findings:
            if stories.cause_of(finding, trial.case) not in confirmed:
                by_kind[finding.kind].append(finding)
        for alike in by_kind.values():
            told = stories.told(alike, trial, self._rounds.clean)
            confirmed |= {stories.cause_of(finding, trial.case): told for finding in alike}

    def _learn_from(self, trial: Trial, *, held: bool) -> None:
        assert self._learner
        self._add(self._learner.cases_after(trial, held=held))

    def _next_round(self, left: float) -> list[Case]:
        waiting = self.board.in_state("waiting")
        halves = [[it for it in half if it in waiting] for half in self._halves]
        chosen = next(filter(None, halves), sorted(waiting, key=lambda it: it.among_kills))
        return lanes.next_round(chosen, partial(self._fits, left=left, reserve=True), slow=self._rounds.clean.slow)

    def _fits(self, cases: list[Case], left: float, *, reserve: bool) -> bool:
        """With `reserve`, there must also be time and jobs to confirm one finding."""
        seconds, cap = self._rounds.seconds(cases), self._target.limits.fault_duration
        longest = min(cap + self._rounds.clean.overhead if cap else math.inf, _MOST_SECONDS_IN_A_ROUND)
        # A round of slow jobs takes as long with few cases as with many.
        too_long = len(cases) > 1 and seconds > longest and (bool(cap) or seconds > 2 * self._rounds.deadline)
        in_time = seconds + reserve * self._rounds.seconds(cases[:1]) <= left
        return in_time and not too_long and self._rounds.jobs(cases) + reserve * _JOBS_TO_CONFIRM <= self._jobs_left

    def _progress(self, role: Literal["cases", "confirm"]) -> Exploring:
        decided, total = self.board.progress
        return Exploring(role=role, decided=decided, total=total, restart=self._restart)
