"""One result for several runs: a suite, or one drill repeated."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from drillyard.judge import pooling
from drillyard.judge.checkers import checks
from drillyard.judge.checkers.statements import MOST_NAMED, worst
from drillyard.judge.stats import bounds
from drillyard.judge.wording import counted
from drillyard.records.result import (
    CheckOutcome,
    CheckResult,
    Effects,
    Finding,
    Measure,
    ModelCalls,
    Result,
    Verdict,
    by_harm,
)
from drillyard.spec.checks import parse_check
from drillyard.spec.drill import Drill

_EFFECTS = ("duplicates", "omissions", "partial", "unverifiable", "disposed", "unacknowledged")


def suite(run_id: str, name: str, results: Sequence[Result]) -> Result:
    """It passes if every drill does."""
    several = len({result.target for result in results}) > 1
    titles = [f"{result.drill} on {result.target}" if several else result.drill for result in results]
    members = zip(titles, results, strict=True)
    doubts = [f"{title}: {result.reason or 'still running'}" for title, result in members if _undecided(result)]
    return gather(run_id, name, "suite", results, titles, doubts=doubts, noun="drill")


def repeats(run_id: str, drill: Drill, runs: Sequence[Result]) -> Result:
    """Each run counts as one observation, since its jobs shared a queue and a machine."""
    confidence = None if drill.confidence == "none" else drill.confidence
    failures = Counter((it.stage, it.check) for run in runs for it in run.checks if it.outcome == "fail")
    results = (
        [_without_chance_failures(run, len(runs), failures, confidence) for run in runs]
        if confidence and len(runs) > 1
        else runs
    )
    titles = [f"run {number}" for number in range(1, len(results) + 1)]
    across: dict[tuple[str, str], list[CheckResult]] = {}
    for check in (check for result in results for check in result.checks):
        across.setdefault((check.stage, check.check), []).append(check)
    judged = [pooling.across(found, confidence) for found in across.values()]
    # A check that one run could not decide is no doubt here, since it is decided again over all the runs.
    doubts = []
    for title, result in zip(titles, results, strict=True):
        if _undecided(result):
            others = [
                text for text in result.doubts if not any(checks.is_doubt_about(it, text) for it in result.checks)
            ]
            own = others if result.doubts else [result.reason]
            doubts += [f"{title}: {doubt or 'still running'}" for doubt in own]
    doubts += [checks.describe(check) for check in judged if check.outcome == "inconclusive"]
    findings = [
        Finding(kind="check", text=checks.describe(check), subject=check.check, stage=check.stage)
        for check, found in zip(judged, across.values(), strict=True)
        if check.outcome == "fail" and all(one.outcome != "fail" for one in found)
    ]
    combined = gather(run_id, drill.name, "repeat", results, titles, doubts=doubts, noun="run", findings=findings)
    baselines = [result.baseline for result in results if result.baseline]
    stages = [
        [stage for result in results for stage in result.stages if stage.name == planned.name and stage.attempts]
        for planned in drill.stages
    ]
    return combined.model_copy(
        update={
            "baseline": pooling.summary(baselines, confidence) if baselines else None,
            "stages": [pooling.stage(runs, confidence) for runs in stages if runs],
            "other_rows": pooling.other_rows(results, confidence),
            "jobs": sum(result.jobs or 0 for result in results) or None,
            "checks": judged,
            "runs": list(runs),
            "setup": results[0].setup if results else {},
        }
    )


def _without_chance_failures(run: Result, count: int, failures: Counter[tuple[str, str]], confidence: float) -> Result:
    """One of several runs fails a check by chance more often than one alone, so its failure needs a stricter bound.

    The runs share half of the allowed error. A failure that misses that bound is left to the check across them,
    as is one that rests on a single burst, which some runs in many will meet, but not most.
    """
    strict = 1 - (1 - confidence) / (2 * count)

    def may_be_chance(result: CheckResult) -> bool:
        if result.outcome != "fail" or result.note or not result.effective_jobs:
            return False
        if result.share is None or result.threshold is None:
            return False
        low, high = bounds.share_bounds(result.share, result.effective_jobs, strict)
        usual = bounds.share_bounds(result.share, result.effective_jobs, confidence)
        wanted = checks.share_wanted(parse_check(result.check), result.threshold)
        burst = bounds.is_one_burst(result.effective_jobs, result.sampled_jobs or 0)
        doubtful = low <= wanted <= high or (burst and failures[result.stage, result.check] <= count / 2)
        return doubtful and not usual[0] <= wanted <= usual[1]

    weak = {
        (it.stage, it.check): it.model_copy(update={"outcome": "inconclusive"})
        for it in run.checks
        if may_be_chance(it)
    }
    if not weak:
        return run
    findings = [it for it in run.findings if it.kind != "check" or (it.stage or "", it.subject) not in weak]
    warnings = [
        f"this run failed the check {check} in stage {stage}, but with {count} runs that may be chance, "
        "so the check is decided over all the runs together"
        for stage, check in weak
    ]
    return run.model_copy(
        update={
            "verdict": "fail" if findings else "inconclusive",
            "checks": [weak.get((it.stage, it.check), it) for it in run.checks],
            "findings": findings,
            "doubts": [*run.doubts, *map(checks.describe, weak.values())],
            "warnings": [*run.warnings, *warnings],
        }
    )


def _undecided(result: Result) -> bool:
    return result.verdict not in ("pass", "fail")


def _model_calls(parts: list[ModelCalls]) -> ModelCalls | None:
    columns = {name: [getattr(part, name) for part in parts] for name in ModelCalls.model_fields}
    return ModelCalls(**{name: None if None in it else sum(it) for name, it in columns.items()}) if parts else None


def gather(
    run_id: str,
    name: str,
    kind: Literal["suite", "repeat", "exploration"],
    results: Sequence[Result],
    titles: Sequence[str],
    *,
    doubts: Sequence[str],
    noun: str,
    findings: Sequence[Finding] = (),
) -> Result:
    """The members' findings, effects and cleanup, each under its member's title."""
    members = list(zip(titles, results, strict=True))
    found = by_harm(
        [it.model_copy(update={"text": f"{title}: {it.text}"}) for title, run in members for it in run.findings]
        + list(findings)
    )
    doubts = list(doubts) if results else [f"no {noun} ran"]
    tally = Counter(result.verdict for result in results)
    verdict: Verdict = "fail" if found or tally["fail"] else "inconclusive" if doubts else "pass"
    total = counted(len(results), noun)
    if results and tally["refused"] == len(results):
        verdict, reason = "refused", results[0].reason
    elif verdict == "fail":
        first = found[0].text if found else next(run.reason for run in results if run.verdict == "fail")
        reason = f"{tally['fail']} of {total} failed; {first}" if tally["fail"] else first
    elif verdict == "inconclusive":
        reason = doubts[0]
    else:
        reason = (
            f"{tally['pass']} of {total} passed"
            if tally["pass"] == len(results)
            else f"the {total} pass when their jobs are judged together, though not every one passed alone"
        )
    measures: dict[Measure, CheckOutcome] = {}
    for measure, outcome in (item for result in results for item in result.measures.items()):
        measures[measure] = worst(outcome, measures.get(measure, "pass"))
    running = any(result.status == "running" for result in results)
    # A member's stop condition ends that member only.
    stopped = any(result.status == "stopped" and result.verdict != "fail" for result in results)
    return Result(
        run_id=run_id,
        drill=name,
        target=", ".join(dict.fromkeys(result.target for result in results)),
        kind=kind,
        status="running" if running else "stopped" if stopped else "finished",
        verdict=None if running else verdict,
        cleanup="confirmed" if all(result.cleanup == "confirmed" for result in results) else "unconfirmed",
        reason="" if running else reason,
        effects=effects_of(results),
        findings=found,
        doubts=list(doubts),
        measures=measures,
        not_checked=[
            text for run in results[:1] for text in run.not_checked if all(text in it.not_checked for it in results)
        ],
        warnings=[f"{title}: {text}" for title, run in members for text in run.warnings],
        model_calls=_model_calls([run.model_calls for run in results if run.model_calls]),
        costs=[f"{title}: {text}" for title, run in members for text in run.costs],
        interruptions=[f"{title}: {text}" for title, run in members for text in run.interruptions],
        leftovers=[text for result in results for text in result.leftovers],
        seed=results[0].seed if results else None,
        labels=results[0].labels if results else {},
        started=min((result.started for result in results if result.started), default=None),
        ended=None if running else max((result.ended for result in results if result.ended), default=None),
        runs=list(results),
    )


def effects_of(results: Sequence[Result]) -> Effects:
    return effects_together([result.effects for result in results])


def effects_together(parts: Sequence[Effects]) -> Effects:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part.counts)
    horizons = [part.horizon for part in parts if part.horizon is not None]
    return Effects.model_validate(
        {kind: [job for part in parts for job in getattr(part, kind)][:MOST_NAMED] for kind in _EFFECTS}
        | {"counts": dict(counts), "horizon": min(horizons, default=None)}
    )
