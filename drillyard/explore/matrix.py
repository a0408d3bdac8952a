"""Tries the failure matrix at each write: several cases to a drill, then each suspect alone.

It is a pure function of the drills that have run, so any worker can take it up where it stands.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from drillyard.explore.cases import cases, is_silence, slug
from drillyard.explore.members import Conclusion, Member
from drillyard.judge.history.run import History
from drillyard.judge.wording import counted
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
class _Lead:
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
        self._leads: list[_Lead] = []
        self._confirmed: dict[str, list[Finding]] = {}
        self._overhead: float | None = None
        self._batches = 0
        self._false_starts = 0
        self._obstacle = ""
        self._left_out = 0
        self._unsettled: set[str] = set()

    def needs_history(self, member: Member) -> bool:
        return self._overhead is None or (member.result.drill == _BATCH and member.result.verdict == "fail")

    def take(self, member: Member, history: History | None) -> None:
        if self._overhead is None:
            assert history is not None
            return self._learn(member, history)
        result = member.result
        self._batches += result.drill == _BATCH
        ran = [stage for stage in result.stages if stage.attempts]
        self._false_starts = 0 if ran else self._false_starts + 1
        if (self._false_starts >= _TRIES or result.verdict == "refused") and result.status != "stopped":
            self._obstacle = f"run {result.run_id} could not begin: {result.reason}"
        for stage in ran:
            name, hit = stage.name, all(fault.hits for fault in stage.faults)
            (self._tries if result.drill == _BATCH else self._alone)[name] += 1
            self._unsettled.discard(name)
            doubt = member.doubt_about(name)
            if hit and not doubt:
                self._note(name, "held", "", result.run_id)
            elif not member.cut_off and self._state[name].outcome != "held":
                self._note(name, "not_covered", doubt if hit else "the fault hit nothing", result.run_id)
                self._unsettled |= {name} if hit else set()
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
                self._leads.append(_Lead(finding, result.run_id, suspects))
                for name in suspects:
                    self._seen[name].add(finding.kind)
        return None

    def next(self, left: float) -> Drill | None:
        """A new kind of finding is confirmed first. More of a known kind wait until every case has been tried."""
        if self._overhead is None:
            return self._pattern
        if self._obstacle:
            return None
        known = {_signature(finding) for findings in self._confirmed.values() for finding in findings}
        reruns = [(lead, self._alone_drill(name)) for lead in self._open_leads() if (name := self._next_suspect(lead))]
        reruns = [(lead, drill) for lead, drill in reruns if self._cost(drill.stages) <= left]
        urgent = [drill for lead, drill in reruns if _signature(lead.finding) not in known]
        return urgent[0] if urgent else self._batch(left) or (reruns[0][1] if reruns else None)

    def conclude(self) -> Conclusion:
        state, doubts = dict(self._state), [self._obstacle] if self._obstacle else []
        first_leads = {lead.suspects[0]: lead for lead in reversed(self._open_leads())}
        for name, lead in reversed(first_leads.items()):
            why = "the budget left no time for a rerun" if self._next_suspect(lead) else "no rerun reproduced it"
            doubts.append(f"{name} is suspected: in run {lead.run_id}, {lead.finding.text}; {why}")
            state[name] = Coverage(
                case=name, outcome="suspected", note=f"{lead.finding.text}; {why}", run_id=lead.run_id
            )
        undecided: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(self._unsettled):
            if state[name].outcome == "not_covered":
                undecided[state[name].note].append(name)
        for why, names in undecided.items():
            doubts.append(f"{names[0] + ' was' if len(names) == 1 else f'{len(names)} cases were'} not decided: {why}")
        tally = Counter(case.outcome for case in state.values())
        tried = len(state) - tally["not_covered"]
        if not tried and not doubts:
            doubts.append("no case was tried: the budget is too short, or the limits of the target forbid them all")
        missed = Counter(case.note for case in state.values() if case.outcome == "not_covered")
        extent = f"{tried:,} of {counted(len(state), 'case')}"
        findings = [finding for findings in self._confirmed.values() for finding in findings]
        return Conclusion(
            summary=f"{counted(tally['failed'], 'case')} failed, with {extent} tried" if findings else f"{extent} held",
            findings=findings,
            doubts=list(dict.fromkeys(doubts)),
            coverage=list(state.values()),
            not_checked=[
                *(f"{counted(count, 'case')}: {why}" for why, count in missed.items()),
                *([f"the {counted(self._left_out, 'write')} ranked last"] if self._left_out else []),
                *self._blind_spots(),
            ],
        )

    def _blind_spots(self) -> list[str]:
        opaque = [name for name, link in self._target.links.items() if not PROTOCOLS[link.protocol].reads_messages]
        crashes = any(isinstance(stage.faults[0], ProcessFault) for stage in self._cases.values())
        return [
            *([f"writes on {', '.join(opaque)}: a tcp link cannot tell them"] if opaque else []),
            *([] if crashes else ["crashes: no process of the target was seen to make a write"]),
            "writes that the first drill did not see, and two failures at once",
        ]

    def _learn(self, member: Member, history: History) -> None:
        result = member.result
        self._overhead = max(member.took - self._stage_time(self._pattern.stages), 0.0)
        if result.findings or not member.sound:
            why = f"the system goes wrong with no fault: {result.reason}" if result.findings else member.doubt
            self._obstacle = "the budget ran out before the first drill ended" if member.cut_off else why
            return
        stages, self._left_out = cases(history)
        if not stages:
            self._obstacle = "no write crossed a link: check that the system is pointed at the links' listen addresses"
        for stage in stages:
            drill = self._drill(stage.name, [stage])
            objections = [message for _, message in validation.problems(drill, self._target)]
            objections += [
                it.replace(f"stage {stage.name}", "it") for it in policy.standing_objections(drill, self._target)
            ]
            self._note(stage.name, "not_covered", objections[0] if objections else "the exploration ended first")
            if not objections:
                self._cases[stage.name] = stage

    def _note(self, name: str, outcome: str, note: str, run_id: str | None = None) -> None:
        self._state[name] = Coverage.model_validate({"case": name, "outcome": outcome, "note": note, "run_id": run_id})

    def _open_leads(self) -> list[_Lead]:
        def explained(lead: _Lead) -> bool:
            first, *others = (self._confirmed.get(name, []) for name in lead.suspects)
            rivals = [finding.kind for findings in others for finding in findings]
            return bool(first) or (lead.finding.kind in rivals and self._alone[lead.suspects[0]] > 0)

        return [lead for lead in self._leads if not explained(lead)]

    def _next_suspect(self, lead: _Lead) -> str | None:
        """Each is run alone once, and then the likeliest again."""
        untried = [name for name in lead.suspects if not self._alone[name]]
        return untried[0] if untried else lead.suspects[0] if self._alone[lead.suspects[0]] < _TRIES else None

    def _drill(self, name: str, stages: list[Stage]) -> Drill:
        return self._pattern.model_copy(update={"name": name, "stages": stages})

    def _alone_drill(self, name: str) -> Drill:
        drill = self._drill(slug(name), [self._cases[name]])
        return drill.model_copy(update={"hypothesis": f"The system withstands this: {name}."})

    def _batch(self, left: float) -> Drill | None:
        suspected = {lead.suspects[0] for lead in self._leads}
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
