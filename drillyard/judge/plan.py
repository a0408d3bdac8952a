"""What a drill would do, and whether its load can decide its checks, told before anything runs."""

import math
from collections.abc import Iterator
from typing import Any

from scipy import special

from drillyard.judge.checkers.checks import share_wanted
from drillyard.judge.live import FEWEST_JOBS
from drillyard.judge.stats import bounds
from drillyard.judge.wording import amount, counted, seconds
from drillyard.spec.checks import Condition
from drillyard.spec.drill import MAX_JOBS, Drill, Load, Stage
from drillyard.spec.faults import Fault, ProcessFault
from drillyard.spec.faults.host import Restart
from drillyard.spec.model import Model
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text

_UNDECLARED = "the target declares no"
"""Stored results are recognised by these words, so they must stay."""
_HEALTHY = 0.99
"""The share of good jobs with which a baseline should not often be thrown out."""


class PlannedCheck(Model):
    check: str
    jobs: int | None = None
    """How many the load gives it. Unknown for a replay, a step, and checks that rest on no sample."""
    needs: int | None = None
    """The fewest that can pass it: all flawless, and independent."""
    decidable: bool | None = None


class PlannedStage(Model):
    name: str
    duration: float
    faults: list[str]
    checks: list[PlannedCheck]


class Plan(Model):
    drill: str
    target: str
    environment: str
    load: str
    baseline: float
    stages: list[PlannedStage]
    shortest: float
    longest: float
    """Seconds, with no interruption: if the system recovers at once, and if it takes all that it is allowed."""
    jobs: tuple[int, int] | None = None
    """The fewest and the most jobs that it sends, with no interruption. Unknown for a replay."""
    counted: bool = False
    """Its phases last as long as their jobs, so `shortest` says nothing."""
    warnings: list[str]
    not_checked: list[str]

    def lines(self) -> list[str]:
        lines = [
            f"Drill {self.drill} on {self.target} ({self.environment})",
            f"Load: {self.load}",
            *([f"Sends {_range(*self.jobs)} in all"] if self.jobs else []),
            f"Takes as long as its jobs, and at most {seconds(self.longest)}"
            if self.counted
            else f"Takes {seconds(self.shortest)} to {seconds(self.longest)}, "
            f"starting with a baseline of {seconds(self.baseline)} without faults",
        ]
        for stage in self.stages:
            lines.append(f"Stage {stage.name}{'' if self.counted else f', {seconds(stage.duration)}'}:")
            lines += [f"  {fault}" for fault in stage.faults]
            lines += [f"  expect {check.check}{_whether_it_can_pass(check)}" for check in stage.checks]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return lines + [f"Not checked: {text}" for text in self.not_checked]


def _range(fewest: int, most: int) -> str:
    return counted(most, "job") if fewest == most else f"{fewest:,} to {counted(most, 'job')}"


def _whether_it_can_pass(check: PlannedCheck) -> str:
    if check.needs is None:
        return ": can never pass, because no number of jobs proves it" if check.decidable is False else ""
    if check.jobs is None:
        return f": needs at least {counted(check.needs, 'job')} to pass"
    enough = "enough" if check.decidable else "too few"
    return f": gets {counted(check.jobs, 'job')}, which is {enough} (it needs at least {check.needs:,} to pass)"


def plan(drill: Drill, target: Target) -> Plan:
    load = drill.load if isinstance(drill.load, Load) else None
    stages, warnings, elapsed = [], [], drill.warmup + drill.baseline
    for stage in drill.stages:
        jobs = _jobs(load, elapsed, stage.duration)
        jobs = jobs and jobs * (stage.treated_share or 1)
        planned = [_plan_check(check, drill, target, jobs) for check in (*drill.expect, *stage.expect)]
        faults = [describe(fault) for fault in stage.faults]
        stages.append(PlannedStage(name=stage.name, duration=stage.duration, faults=faults, checks=planned))
        warnings += [_undecidable(stage, check) for check in planned if check.decidable is False]
        warnings += [
            f"the {fault} needs {seconds(fault.needs_seconds)} to have its full effect, but stage {stage.name} lasts "
            f"only {seconds(stage.duration)}, so the run cannot pass; make the stage longer"
            for fault in stage.faults
            if fault.needs_seconds >= stage.duration and not drill.counted
        ]
        elapsed += stage.duration + drill.recovery_span
    if load and not (load.replay or load.jobs):
        warnings += _of_load(drill, target, load, elapsed)
    settle = target.settle if target.effects or target.invariants or target.steps else None
    shortest = elapsed + (settle.at_least if settle else 0)
    waits = len(stages) * drill.recover_within + (2 * load.deadline if load else 0)
    total: tuple[int, ...] | None = None
    if load and load.jobs:
        cost = load.in_baseline + load.jobs * len(stages)
        total = (min(cost, load.max_jobs or cost),) * 2
        if total[0] < cost:
            warnings.append(f"`max_jobs` allows {total[0]:,} of the {counted(cost, 'job')} that the phases need")
        shortest = settle.at_least if settle else 0
        waits = load.longest(load.in_baseline) + sum(map(drill.longest, drill.stages))
    elif load and not load.replay:
        spans = (elapsed, elapsed + len(stages) * drill.recover_within + (len(stages) + 1) * load.deadline)
        total = tuple(min(math.ceil(load.rate * span), load.max_jobs or MAX_JOBS) for span in spans)
    return Plan(
        jobs=(total[0], total[1]) if total else None,
        counted=drill.counted is not None,
        drill=drill.name,
        target=target.name,
        environment=target.environment,
        load=setup(drill)["load"],
        baseline=drill.baseline,
        stages=stages,
        shortest=shortest,
        longest=shortest + waits + (settle.within if settle and settle.until else 0),
        warnings=warnings,
        not_checked=not_checked(drill, target),
    )


def _jobs(load: Load | None, start: float, duration: float) -> float | None:
    if not load or load.replay:
        return None
    if load.jobs:
        return load.jobs
    return max(min(load.rate * duration, (load.max_jobs or math.inf) - load.rate * start), 0)


def _part(check: Condition, target: Target, jobs: float | None) -> int | None:
    """How many of these jobs the check is about."""
    if jobs is None or not check.metric.kind.of_job_outcomes:
        return None
    if check.metric.tenant is not None:
        mix = target.job.mix if target.job else []
        own = sum(entry.weight for entry in mix if entry.tenant == check.metric.tenant)
        jobs *= own / sum(entry.weight for entry in mix) if mix else 0
    return math.floor(jobs + 1e-9)


def _plan_check(check: Condition, drill: Drill, target: Target, sent: float | None) -> PlannedCheck:
    if not check.metric.kind.sampled:
        return PlannedCheck(check=check.text)
    needs: int | None = 1
    if drill.confidence != "none":
        is_share = check.metric.unit == "share"
        # The best baseline that there can be makes the hardest threshold.
        threshold = check.threshold(float(check.metric.kind.higher_is_better)) or 0.0
        flawless = float(check.op.startswith(">") == is_share)
        wanted = share_wanted(check, threshold)
        needs = None if check.op == "==" else bounds.size_to_decide(flawless, wanted, drill.confidence)
    jobs = _part(check, target, sent)
    decidable = False if needs is None else None if jobs is None else jobs >= needs
    return PlannedCheck(check=check.text, jobs=jobs, needs=needs, decidable=decidable)


def _undecidable(stage: Stage, check: PlannedCheck) -> str:
    if check.needs is None:
        return (
            f"{check.check} can never pass, because a limited number of jobs cannot prove an exact value: "
            "loosen the check or set `confidence: none`"
        )
    return (
        f"{check.check} cannot pass in stage {stage.name}: "
        f"it needs at least {counted(check.needs, 'job')} to rule out chance, "
        f"and gets {check.jobs}; send more jobs in the stage, or set `confidence: none`"
    )


def _of_load(drill: Drill, target: Target, load: Load, elapsed: float) -> list[str]:
    warnings = []
    if load.max_jobs and load.max_jobs < load.rate * elapsed:
        warnings.append(
            f"`max_jobs` ends the load after {seconds(load.max_jobs / load.rate)}, but jobs are needed for "
            f"{seconds(elapsed)} to show recovery from the last stage; raise `max_jobs`"
        )
    for check in drill.stop_when:
        if (jobs := _part(check, target, load.rate * drill.window)) is not None and jobs < FEWEST_JOBS:
            warnings.append(
                f"stop_when {check} may never fire: it needs {FEWEST_JOBS} jobs in one window of "
                f"{seconds(drill.window)}, and gets {jobs}; raise `load.rate` or `window`"
            )
    for check in drill.steady_state:
        jobs = _part(check, target, _jobs(load, 0, drill.baseline))
        if jobs == 0:
            warnings.append(f"the baseline may have no job to measure {check} on; raise `load.rate` or `baseline`")
        elif jobs and check.metric.unit == "share" and check.baseline_factor is None:
            warnings += _too_strict(check, jobs)
    for check in (*drill.expect, *(check for stage in drill.stages for check in stage.expect)):
        beyond = check.metric.unit == "seconds" and check.op.startswith("<") and check.offset > load.deadline
        if beyond and check.metric.kind.of_job_outcomes:
            warnings.append(
                f"{check} can never fail, because Drillyard stops waiting for a job at its deadline of "
                f"{seconds(load.deadline)}; lower the limit or raise `load.deadline`"
            )
    return list(dict.fromkeys(warnings))


def _too_strict(check: Condition, jobs: int) -> list[str]:
    wanted = check.offset if check.metric.kind.higher_is_better else 1 - check.offset
    allowed = math.floor((1 - wanted) * jobs + 1e-9)
    # A system one point above its steady state is healthy too. How often it misses shows how strict the check is.
    healthy = min(wanted + 0.01, _HEALTHY) if wanted > 0.9 else _HEALTHY
    chance = float(special.bdtrc(allowed, jobs, 1 - healthy)) if allowed < jobs else 0.0
    if chance < 0.1:
        return []
    return [
        f"steady_state {check} may reject a healthy system: if {amount(healthy, 'share')} of its jobs succeed, "
        "a baseline "
        f"of {counted(jobs, 'job')} still misses the check {chance:.0%} of the time; "
        "loosen the check or lengthen `baseline`"
    ]


def describe(fault: Fault) -> str:
    settings = fault.settings
    if isinstance(fault, ProcessFault) and not isinstance(fault, Restart):
        settings = {"count": fault.count} | settings
    details = ", ".join(_flattened(settings))
    return f"{fault} ({details})" if details else str(fault)


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} {as_text(value)}"


def setup(drill: Drill) -> dict[str, str]:
    """Compared as text with stored runs, so neither its words nor those of `describe` may change."""
    load = "none"
    if isinstance(drill.load, Load):
        replay, cap = drill.load.replay, drill.load.max_jobs
        pace = f"trace {replay.trace} at {replay.speed:g}× speed" if replay else f"{drill.load.rate:.4g} jobs a second"
        if drill.load.jobs:
            pace = f"{counted(drill.load.jobs, 'job')} in each stage, {drill.load.concurrency or 1} at a time"
        load = f"{pace}, each with a deadline of {seconds(drill.load.deadline)}{f', {cap:,} at most' if cap else ''}"
    return {"load": load} | {
        f"stage {stage.name}": f"{' with '.join(map(describe, stage.faults))}"
        + ("" if drill.counted else f" for {seconds(stage.duration)}")
        for stage in drill.stages
    }


def is_gap_in_target(unchecked: str) -> bool:
    """Whether an entry of `not_checked` is there because of the target, whichever drill is run on it."""
    return _UNDECLARED in unchecked


def not_checked(drill: Drill, target: Target) -> list[str]:
    """What this drill does not test, each with the reason."""
    loaded, by_calls = isinstance(drill.load, Load), drill.is_judged_by_calls(target)
    unexpected = [stage.name for stage in drill.stages if not stage.expect and not drill.expect]
    steady = [check.metric.kind for check in drill.steady_state if loaded or not check.metric.kind.needs_load]
    gaps = {
        "jobs and their effects, because the drill sends no load": not loaded,
        f"duplicate, lost and partial effects, because {_UNDECLARED} `effects`": loaded
        and not (target.effects or by_calls),
        "what the upstreams really stored, and work that was left half done: calls show only what an upstream "
        f"answered, and {_UNDECLARED} ledger in `effects`": by_calls and not target.ledgers,
        f"whether the system's data stayed consistent, because {_UNDECLARED} `invariants`": not target.invariants,
        f"whether each job left a record of what it did, because {_UNDECLARED} `steps`": loaded and not target.steps,
        "whether later jobs succeed again, because a load with `jobs` sends none after a stage": bool(drill.counted),
        "whether the system recovers, because `steady_state` has no check on jobs or probes": not any(
            it.shows_recovery for it in steady
        ),
        f"how well the system works during stage {', '.join(unexpected)}, "
        "because no `expect` check applies there": bool(unexpected),
        "whether to stop early if a fault does too much harm, "
        "because the drill has no `stop_when`": not drill.stop_when,
        "whether the measured values could be due to chance, because the drill has `confidence: none`": drill.confidence
        == "none"
        and loaded,
    }
    return [text for text, applies in gaps.items() if applies]
