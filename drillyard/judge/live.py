"""The questions that are asked while a drill runs. They judge point values, on what the evidence already proves."""

import numpy as np

from drillyard.judge.history import answers, models
from drillyard.judge.history.jobs import ORPHAN, PENDING
from drillyard.judge.history.run import Attempt, History
from drillyard.judge.metrics.phase import Phase, baseline_phase, watchable
from drillyard.judge.metrics.recovery import recovery
from drillyard.judge.metrics.registry import measure, threshold_of
from drillyard.judge.metrics.summary import summary
from drillyard.judge.stats.columns import MISSING
from drillyard.judge.wording import amount, counted, envelope_advice, out_of, seconds
from drillyard.records.result import Summary

FEWEST_JOBS = 5
"""No stop condition fires on a window with fewer jobs than this."""


def undecided(history: History, start: float, end: float, now: float) -> int:
    """How many jobs that were due in the span, and by `now`, are still pending."""
    jobs = history.log.between(start, min(end, now))
    return int(np.count_nonzero((jobs.outcome == PENDING) & jobs.undecided))


def batch_ended(history: History, began: float, count: int) -> bool:
    """Whether the jobs of a counted phase have all been sent, or all that `max_jobs` allows, and have ended."""
    outcomes, load = history.log.between(began, np.inf).outcome, history.load
    spent = load is not None and load.max_jobs is not None and history.job_count >= load.max_jobs
    return (len(outcomes) >= count or spent) and not (outcomes == PENDING).any()


def delivered_at(history: History, attempt: Attempt, jobs_ended: float) -> float:
    """When every hit on the attempt's jobs will have had its full effect."""
    faults = history.drill.stages[attempt.stage].faults
    needs = [history.relative_delay(fault) or fault.needs_seconds for fault in faults]
    last = [hits.at.values[hits.at.values <= jobs_ended].max(initial=0.0) for hits in attempt.faults]
    return max(float(at) + seconds + 0.01 * bool(seconds) for at, seconds in zip(last, needs, strict=True))


def baseline_decided(history: History) -> bool:
    """Whether the baseline's jobs have all ended, or the baseline is unhealthy however the rest end."""
    phase = baseline_phase(history)
    if not phase or (history.load and not history.drill.counted and history.through < phase.end):
        return False
    if not phase.jobs.undecided.any():
        return True
    fixed = [check for check in watchable(history, history.drill.steady_state) if check.baseline_factor is None]
    return any(measure(phase, check.metric).outcome(check, check.offset) == "fail" for check in fixed)


def baseline_problem(history: History) -> str | None:
    """Why no fault may be injected, if there is a reason."""
    phase = baseline_phase(history)
    if not phase:
        return "the baseline, which measures the system before any fault, did not finish"
    if not history.attempts and (why := models.overspent(history)):
        return f"no fault was injected, because {why}"
    no_jobs_wanted = history.drill.counted is not None and not history.drill.counted.in_baseline
    if history.load and not len(phase.jobs) and not no_jobs_wanted:
        return "no job was sent in the baseline, so there is nothing to show that the system was healthy"
    if problem := _answers_in_baseline(phase):
        return problem
    for check in [] if no_jobs_wanted else watchable(history, history.drill.steady_state):
        found, threshold = measure(phase, check.metric), threshold_of(check, phase)
        if found.value is None or threshold is None:
            return f"the steady state check {check} could not be measured in the baseline: {found.note}"
        outcome = found.outcome(check, threshold)
        if outcome != "pass":
            measured = f"{check.metric} was {amount(found.value, check.metric.unit)}"
            cause = found.note if outcome == "inconclusive" else _commonest_error(phase)
            required = f"the steady state requires {check}{f' ({cause})' if cause else ''}"
            return f"the baseline was unhealthy, before any fault: {measured}, but {required}"
    for name in history.target.invariants:
        readings = [reading for reading in history.readings("invariants", name) if reading.reading == "baseline"]
        if readings and readings[-1].error:
            return f"invariant {name} could not be read in the baseline: {readings[-1].error}"
        if readings and readings[-1].size:
            returned = counted(readings[-1].size, "row")
            return (
                f"invariant {name} was broken before any fault: its source should return no rows, "
                f"and returned {returned}{envelope_advice(readings[-1].violations)}"
            )
    return None


def _answers_in_baseline(phase: Phase) -> str | None:
    """With a check on `correct_rate`, the drill expects some wrong answers."""
    wrong = int(np.count_nonzero(answers.are(phase.history, phase.jobs, "wrong")))
    if not wrong or answers.judged_by_a_check(phase.history):
        return None
    return (
        f"{out_of(wrong, len(phase.jobs), 'job')} gave a wrong answer before any fault: check the job's `answer`, "
        "or add a check on `correct_rate` if some wrong answers are normal"
    )


def _commonest_error(phase: Phase) -> str:
    """The commonest error of the phase's jobs, with its count."""
    codes = phase.history.log.errors(phase.jobs[~phase.jobs.ok])
    errors, counts = np.unique(codes[codes != MISSING], return_counts=True)
    if not len(errors):
        return ""
    commonest = min(phase.history.texts[code] for code in errors[counts == counts.max()])
    return f"commonest error, in {out_of(int(counts.max()), len(phase.jobs), 'job')}: {commonest[:200]}"


def breach(history: History, stage: int, attempt: int, now: float) -> str | None:
    """The stop condition that holds in the last window, if one does."""
    checks = watchable(history, history.drill.stop_when)
    if not checks:
        return None
    window = _window(history, now, history.earlier_faults_ended(stage, attempt))
    ended = Phase(history, window.start, window.end, window.jobs[~window.jobs.undecided])
    baseline = baseline_phase(history) if any(check.baseline_factor is not None for check in checks) else None
    for check in checks:
        kind = check.metric.kind
        # A pending job is already as slow as its age, but it has neither succeeded nor failed.
        found = measure(ended if kind.unit == "share" else window, check.metric)
        threshold = threshold_of(check, baseline)
        jobs = found.count if kind.of_job_outcomes else len(window.jobs)
        if found.value is None or threshold is None or (kind.needs_load and jobs < FEWEST_JOBS):
            continue
        # A probe that could not always be read still stops the drill on what was read.
        on_value_alone = not kind.of_job_outcomes and check.holds(found.value, threshold)
        if on_value_alone or found.outcome(check, threshold) == "pass":
            measured = f"{check.metric} was {amount(found.value, check.metric.unit)}"
            return f"{check} ({measured} over the last {seconds(history.drill.window)})"
    return None


def condition_in(breach_text: str) -> str:
    """The stop condition that a text from `breach` names. The evidence of every release holds it only in this form."""
    return breach_text.partition(" (")[0]


def recovered_at(history: History, stage: int, attempt: int, now: float) -> float | None:
    """The start of the first full window after the faults were removed in which the steady state held."""
    found = history.attempt(stage, attempt)
    if not found or not found.lifted or (took := recovery(history, found, now).proved) is None:
        return None
    return found.lifted.at + took


def orphans(history: History, attempt: Attempt) -> int:
    """How many jobs that were due under the faults have no recorded outcome. The faults may have harmed just those."""
    if not attempt.injected or not attempt.lifted:
        return 0
    start, end = attempt.injected.at, attempt.lifted.at
    jobs = history.log.between(start if history.first_rules else start - history.jobs.deadline, end)
    # A job that was due earlier was still in flight, if its generator was.
    exposed = (jobs.due >= start) | (jobs.generator == jobs.generator.max(initial=0))
    return int(np.count_nonzero((jobs.outcome == ORPHAN) & exposed))


def snapshot(history: History, now: float) -> Summary:
    if not history.is_open:
        return Summary()
    window = _window(history, now, 0.0)
    ended = Phase(history, window.start, window.end, window.jobs[~window.jobs.undecided])
    return summary(ended, None, skip_costly=True)


def _window(history: History, now: float, since: float) -> Phase:
    """The jobs that ended or reached their deadline in the last window, and those that are still pending."""
    start = now - history.drill.window
    deadline = history.load.deadline if history.load else 0.0
    jobs = history.log.between(max(start - deadline, since), min(now, history.through)).counted()
    decided_at = np.fmin(jobs.ended, jobs.due + deadline)
    return Phase(history, max(start, since), now, jobs[jobs.undecided | (decided_at >= start)])
