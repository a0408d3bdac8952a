"""Tells a confirmed finding as a short story, and says which findings have one cause."""

from collections import Counter
from dataclasses import astuple

from drillyard.explore.cases import Case
from drillyard.explore.clean import Clean
from drillyard.explore.trials import Trial
from drillyard.judge.wording import cost_of, counted, listed
from drillyard.records.result import Finding

Cause = tuple[str, ...]
_ENDINGS = {
    "ok": "The job then reported success.",
    "failed": "The job then reported failure.",
    "unknown": "The job then ended with an error.",
    "timeout": "The job did not end by its deadline.",
}
_MOST_NAMED = 3


def cause_of(finding: Finding, case: Case) -> Cause:
    """Findings with the same cause need the same repair."""
    trouble = "crash" if case.kills else "copy" if case.first.failure == "duplicate" else "failed call"
    if finding.kind == "runaway" or (finding.kind == "omission" and (case.site.use or case.site.operation.match.tool)):
        return finding.kind, "agent"
    if finding.kind in ("partial", "omission", "stuck", "wrong_answer"):
        # Which effects are missing varies with timing. What was not handled does not.
        return finding.kind, trouble, case.kills or case.site.operation.link
    return finding.kind, "copy" if trouble == "copy" else "repeat", finding.subject


def told(findings: list[Finding], trial: Trial, clean: Clean) -> Finding:
    """`findings` are of one kind, from the run in which the case ran alone."""
    case, harm = trial.case, "; ".join(finding.text for finding in findings)
    site = case.first.site
    maker = f", made by {site.process}" if site.process and site.process != "job" else ""
    story = [
        f"The call: {site}{maker}.",
        f"The fault: {case.told}.",
        f"What the system did: {_reaction(trial, clean)} {_ENDINGS.get(trial.outcome, '')}".rstrip(),
        f"The harm: {harm}.",
        *(f"The cost: {cost}." for cost in filter(None, [cost_in("the fault", trial, clean)])),
    ]
    return findings[0].model_copy(
        update={
            "text": f"{case.name}: {harm}",
            "subject": listed(list(dict.fromkeys(finding.subject for finding in findings))),
            "run_id": trial.run_id,
            "stage": case.name,
            "story": story,
            "causes": list(dict.fromkeys(fault.kind for fault in case.faults)),
        }
    )


def cost_in(cause: str, trial: Trial, clean: Clean) -> str:
    """What the fault did to the job's use of models, or an empty text."""
    usual = clean.used.get(trial.case.site.entry)
    return cost_of(cause, astuple(usual), astuple(trial.used)) if usual else ""


def _reaction(trial: Trial, clean: Clean) -> str:
    site = trial.case.first.site
    usual, made = clean.counts[site.entry], Counter(operation for operation, _ in trial.calls)
    writes = {operation for operation, call in trial.calls if call.write} | {
        it.operation for it in clean.sites if it.write
    }
    again = made[site.operation] - usual[site.operation]
    parts = [f"it sent the call {counted(again, 'more time')}" if again > 0 else "it did not send the call again"]
    others = [operation for operation in {**usual, **made} if operation != site.operation and operation in writes]
    others.sort(key=lambda operation: operation not in {it.operation for it in clean.sites if it.leaves_the_system})
    changes = {
        "repeated": [it for it in others if made[it] > usual[it] > 0],
        "also made": [it for it in others if not usual[it]],
        "never made": [it for it in others if not made[it]],
    }
    for verb, operations in changes.items():
        if operations:
            rest = len(operations) - _MOST_NAMED
            names = [*map(str, operations[:_MOST_NAMED]), *([counted(rest, "other write")] * (rest > 0))]
            parts.append(f"it {verb} {listed(names)}")
    return f"{'; '.join(parts)}."
