"""Tries the failure matrix at each write: several cases to a drill, then each suspect alone.

It is a pure function of the drills that have run, so any worker can continue it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from drillyard.explore.cases import cases, is_silence, slug
from drillyard.explore.members import Conclusion, Member
from drillyard.judge.history.run import History
from drillyard.judge.wording import counted, out_of
from drillyard.records.result import Coverage, Finding
from drillyard.spec import policy, validation
from drillyard.spec.drill import Drill, Stage
from drillyard.spec.faults import ProcessFault
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.target import Target

_BATCH = "explore/batch"
_BATCH_SIZE = 8
_SILENCES_IN_A_BATCH = 2
_TRIES = 2
_JOBS_TRACED = 50
_SUSPECTS = 3


@dataclass(frozen=True)
class _Suspicion:
    """Something that went wrong, and the cases that may have caused it, likeliest first."""

    finding: Finding
    run_id: str
    suspects: list[str]


class Matrix:
    def __init__(self, pattern: Drill, target: Target) -> None:
        self._pattern, self._target = pattern, target
        self._cases: dict[str, Stage] = {}
        self._state: dict[str, Coverage] = {}
        self._tries: Counter[str] = Counter()
        self._alone: Counter[str] = Counter()
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._suspicions: list[_Suspicion] = []
        self._confirmed: dict[str, list[Finding]] = {}
        self._overhead: float | None = None
        self._batches = 0
        self._failed_starts = 0
        self._stop_reason = ""
        self._left_out = 0
        self._undecided: set[str] = set()

    def needs_history(self, member: Member) -> bool:
        return self._overhead is None or (member.result.drill == _BATCH and member.result.verdict == "fail")

    def take(self, member: Member, history: History | None) -> None:
        if self._overhead is None:
            assert history is not None
            return self._learn(member, history)
        result = member.result
        self._batches += result.drill == _BATCH
        ran = [stage for stage in result.stages if stage.attempts]
        self._failed_starts = 0 if ran else self._failed_starts + 1
        if (self._failed_starts >= _TRIES or result.verdict == "refused") and result.status != "stopped":
            self._stop_reason = f"run {result.run_id} could not start any stage: {result.reason}"
        for stage in ran:
            name, hit = stage.name, all(fault.hits for fault in stage.faults)
            (self._tries if result.drill == _BATCH else self._alone)[name] += 1
            self._undecided.discard(name)
            doubt = member.doubt_about(name)
            if hit and not doubt:
                self._note(name, "held", "", result.run_id)
            elif not member.cut_off and self._state[name].outcome != "held":
                self._note(
                    name,
                    "not_covered",
                    doubt if hit else "the fault hit nothing, so the case was not tested",
                    result.run_id,
                )
                self._undecided |= {name} if hit else set()
        if result.drill != _BATCH and ran:
            name = ran[0].name
            if self._seen[name] & {finding.kind for finding in result.findings}:
                self._confirmed[name] = [
                    it.model_copy(update={"text": f"{name}: {it.text}", "run_id": result.run_id, "stage": name})
                    for it in result.findings
                ]
                return self._note(name, "failed", result.reason, result.run_id)
        for finding in result.findings if ran else ():
            for suspects in _suspects(finding, [stage.name for stage in ran], history):
                self._suspicions.append(_Suspicion(finding, result.run_id, suspects))
                for name in suspects:
                    self._seen[name].add(finding.kind)
        return None

    def next(self, left: float) -> Drill | None:
        """A new kind of finding is confirmed first. More of a known kind wait until every case has been tried."""
        if self._overhead is None:
            return self._pattern
        if self._stop_reason:
            return None
        known = {_signature(finding) for findings in self._confirmed.values() for finding in findings}
        reruns = [
            (suspicion, self._alone_drill(name))
            for suspicion in self._unexplained()
            if (name := self._next_suspect(suspicion))
        ]
        reruns = [(suspicion, drill) for suspicion, drill in reruns if self._cost(drill.stages) <= left]
        urgent = [drill for suspicion, drill in reruns if _signature(suspicion.finding) not in known]
        return urgent[0] if urgent else self._batch(left) or (reruns[0][1] if reruns else None)

    def conclude(self) -> Conclusion:
        state, doubts = dict(self._state), [self._stop_reason] if self._stop_reason else []
        first_suspicions = {suspicion.suspects[0]: suspicion for suspicion in reversed(self._unexplained())}
        for name, suspicion in reversed(first_suspicions.items()):
            why = (
                "the time budget ran out before the case could be run alone to confirm that"
                if self._next_suspect(suspicion)
                else "that did not happen again when the case was run alone"
            )
            doubts.append(
                f'the case "{name}" may cause harm: in run {suspicion.run_id}, {suspicion.finding.text}; {why}'
            )
            state[name] = Coverage(
                case=name, outcome="suspected", note=f"{suspicion.finding.text}; {why}", run_id=suspicion.run_id
            )
        undecided: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(self._undecided):
            if state[name].outcome == "not_covered":
                undecided[state[name].note].append(name)
        for why, names in undecided.items():
            which = f'the case "{names[0]}"' if len(names) == 1 else out_of(len(names), len(state), "case")
            doubts.append(f"{which} ran, but neither passed nor failed: {why}")
        tally = Counter(case.outcome for case in state.values())
        tried = len(state) - tally["not_covered"]
        if not tried and not doubts:
            doubts.append("no case was tried: --budget is too short, or the target's `limits` forbid every case")
        if untried := [name for name in self._cases if state[name].outcome == "not_covered" and not self._tries[name]]:
            doubts.append(f"{out_of(len(untried), len(state), 'case')} were not tried; raise --budget")
        missed = Counter(case.note for case in state.values() if case.outcome == "not_covered")
        extent = f"tried {out_of(tried, len(state), 'fault case')}"
        findings = [finding for findings in self._confirmed.values() for finding in findings]
        return Conclusion(
            summary=f"{extent}, and {tally['failed'] or 'none'} caused harm",
            findings=findings,
            doubts=list(dict.fromkeys(doubts)),
            coverage=list(state.values()),
            not_checked=[
                *(f"{out_of(count, len(state), 'case')}: {why}" for why, count in missed.items()),
                *(
                    [f"the {counted(self._left_out, 'write')} with the lowest risk, because there were too many to try"]
                    if self._left_out
                    else []
                ),
                *self._never_explored(),
            ],
        )

    def _never_explored(self) -> list[str]:
        opaque = [name for name, link in self._target.links.items() if not PROTOCOLS[link.protocol].reads_messages]
        crashes = any(isinstance(stage.faults[0], ProcessFault) for stage in self._cases.values())
        return [
            *([f"writes on link {', '.join(opaque)}, because Drillyard sees only raw bytes there"] if opaque else []),
            *([] if crashes else ["process crashes, because none of the target's `processes` was seen making a write"]),
            "faults at writes that explore never saw while it watched the system, and two faults at the same time",
        ]

    def _learn(self, member: Member, history: History) -> None:
        result = member.result
        self._overhead = max(member.took - self._stage_time(self._pattern.stages), 0.0)
        if result.findings or not member.conclusive:
            why = (
                f"the system goes wrong even with no fault, so no case was tried: {result.reason}"
                if result.findings
                else member.doubt
            )
            self._stop_reason = (
                "the time budget ran out during the first drill, which only watches the system; raise --budget"
                if member.cut_off
                else why
            )
            return
        stages, self._left_out = cases(history)
        if not stages:
            self._stop_reason = (
                "no write crossed any link, so there is nothing to explore: "
                "check that your system connects to each link's `listen` address"
            )
        for stage in stages:
            drill = self._drill(stage.name, [stage])
            objections = [message for _, message in validation.problems(drill, self._target)]
            objections += [
                it.replace(f"stage {stage.name}", "it") for it in policy.standing_objections(drill, self._target)
            ]
            self._note(
                stage.name,
                "not_covered",
                objections[0] if objections else "the exploration ended before there was time for it",
            )
            if not objections:
                self._cases[stage.name] = stage

    def _note(self, name: str, outcome: str, note: str, run_id: str | None = None) -> None:
        self._state[name] = Coverage.model_validate({"case": name, "outcome": outcome, "note": note, "run_id": run_id})

    def _unexplained(self) -> list[_Suspicion]:
        def explained(suspicion: _Suspicion) -> bool:
            first, *others = (self._confirmed.get(name, []) for name in suspicion.suspects)
            rivals = [finding.kind for findings in others for finding in findings]
            return bool(first) or (suspicion.finding.kind in rivals and self._alone[suspicion.suspects[0]] > 0)

        return [suspicion for suspicion in self._suspicions if not explained(suspicion)]

    def _next_suspect(self, suspicion: _Suspicion) -> str | None:
        """Each is run alone once, and then the likeliest again."""
        untried = [name for name in suspicion.suspects if not self._alone[name]]
        return untried[0] if untried else suspicion.suspects[0] if self._alone[suspicion.suspects[0]] < _TRIES else None

    def _drill(self, name: str, stages: list[Stage]) -> Drill:
        return self._pattern.model_copy(update={"name": name, "stages": stages})

    def _alone_drill(self, name: str) -> Drill:
        drill = self._drill(slug(name), [self._cases[name]])
        return drill.model_copy(update={"hypothesis": f"The system withstands this: {name}."})

    def _batch(self, left: float) -> Drill | None:
        suspected = {suspicion.suspects[0] for suspicion in self._suspicions}
        waiting = [
            stage
            for name, stage in self._cases.items()
            if self._state[name].outcome == "not_covered" and self._tries[name] < _TRIES and name not in suspected
        ]
        waiting.sort(key=lambda it: self._tries[it.name])
        brief = self._fitting([stage for stage in waiting if not is_silence(stage)][:_BATCH_SIZE], left)
        long = self._fitting([stage for stage in waiting if is_silence(stage)][:_SILENCES_IN_A_BATCH], left)
        # A silence harms too many jobs to share a drill with brief cases. The two kinds take turns.
        chosen = (long or brief) if self._batches % 2 else (brief or long)
        return self._drill(_BATCH, chosen) if chosen else None

    def _fitting(self, stages: list[Stage], left: float) -> list[Stage]:
        chosen: list[Stage] = []
        for stage in stages:
            more = [*chosen, stage]
            # A job that a fault loses is waited for to its deadline, and a finding needs time for its rerun.
            deadline = 0.0 if self._pattern.load == "none" else self._pattern.load.deadline
            needed = self._cost(more) + deadline + self._cost([stage])
            if needed > left or any(policy.standing_objections(self._drill(_BATCH, more), self._target)):
                break
            chosen = more
        return chosen

    def _stage_time(self, stages: list[Stage]) -> float:
        return sum(stage.duration + self._pattern.window + 1 for stage in stages)

    def _cost(self, stages: list[Stage]) -> float:
        return (self._overhead or 0.0) + self._stage_time(stages)


def _signature(finding: Finding) -> tuple[str, str]:
    return finding.kind, finding.subject if finding.kind == "invariant" else ""


def _suspects(finding: Finding, names: list[str], history: History | None) -> list[list[str]]:
    """For each job that went wrong: the cases that hit it, then those that were on while it was under way."""
    if history is None or not finding.jobs or finding.kind == "check":
        last = names.index(finding.stage) if finding.stage in names else len(names) - 1
        return [names[last::-1][:_SUSPECTS]]
    found: dict[str, list[str]] = {}
    attempts = [(history.drill.stages[it.stage].name, it) for it in history.attempts if it.injected and any(it.hits)]
    for job_id in finding.jobs[:_JOBS_TRACED]:
        number = history.log.number_of(job_id)
        due = history.jobs.due[history.jobs.number == number].max(initial=-np.inf)
        hit = [name for name, attempt in attempts if any(number in it.job.values for it in attempt.faults)]
        during = [name for name, attempt in attempts if attempt.lifted and attempt.lifted.at > due]
        before = [name for name in reversed(names) if name not in during]
        suspects = list(dict.fromkeys([*hit, *during[:2], *before]))[:_SUSPECTS]
        found.setdefault(suspects[0], suspects)
    return list(found.values())
