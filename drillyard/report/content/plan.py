"""The failure plan as it was run, and the limits of what the run can claim."""

import shlex

from drillyard.judge.history.run import History
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.spec.drill import Stage
from drillyard.spec.faults import CommandFault, Fault, LinkFault
from drillyard.spec.model import Model
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text
from drillyard.spec.units import format_duration, format_share

BOUNDARY = (
    "This report says what happened under these faults, at this load, on this occasion. It promises no uptime, and it "
    "does not cover other failures, other moments of failure, heavier load or later versions of the system."
)


class Fact(Model):
    label: str
    lines: list[str]


def _settings(values: dict[str, object]) -> str:
    def shown(value: object) -> str:
        return f"({_settings(value)})" if isinstance(value, dict) else words.cut(str(value))

    return ", ".join(f"{name}: {shown(value)}" for name, value in values.items())


def _fault(fault: Fault) -> str:
    settings = fault.model_dump(mode="json", exclude_defaults=True, exclude={"kind", "link", "process", "name"})
    return f"{fault} with {_settings(settings)}" if settings else str(fault)


def _reach(fault: Fault, target: Target) -> str:
    if isinstance(fault, CommandFault):
        return f"whatever command {fault.name} touches"
    if not isinstance(fault, LinkFault):
        replicas = target.processes[fault.process].replicas if fault.process in target.processes else fault.count
        return f"{fault.count} of {words.count(replicas, 'replica')} of process {fault.process}"
    own = fault.match is not None and fault.match.jobs == "own"
    traffic = "this run's own traffic" if own else "the matching traffic" if fault.match else "the traffic"
    tenant = f" of tenant {fault.tenant}" if fault.tenant else ""
    most = f", at most {words.count(fault.max_hits, 'time')}" if fault.max_hits else ""
    return f"{'all' if fault.share == 1 else format_share(fault.share)} of {traffic}{tenant} on link {fault.link}{most}"


def _stage(history: History, position: int, stage: Stage) -> Fact:
    lines = [_fault(fault) for fault in stage.faults]
    attempts = [attempt for attempt in history.attempts if attempt.stage == position]
    for attempt in attempts:
        if attempt.injected and attempt.lifted:
            held = f"held for {words.seconds(attempt.lifted.at - attempt.injected.at)}"
        else:
            held = "still on" if attempt.injected else "no fault is recorded as applied"
        ending = ""
        if attempt.lifted and attempt.lifted.why != "completed":
            why = [attempt.lifted.why.replace("_", " "), attempt.lifted.detail]
            ending = f"; ended early ({': '.join(filter(None, why))})"
        hits = words.count(sum(attempt.hits), "hit")
        lines.append(f"attempt {attempt.number}: {held} of {words.seconds(stage.duration)} planned, {hits}{ending}")
    return Fact(label=f"Stage {stage.name}", lines=lines if attempts else [*lines, "not run"])


def _load(history: History) -> str:
    if not (load := history.load):
        return "none: only the system's own traffic"
    source = f"trace {load.replay.trace} at {load.replay.speed:g}×" if load.replay else f"{load.rate:.4g} jobs/s"
    return f"{source}, deadline {format_duration(load.deadline)}, {words.count(len(history.jobs.counted()), 'job')}"


def _authorization(history: History) -> list[str]:
    if not (leave := history.opened.authorization):
        return ["none given" if history.target.environment == "production" else "none needed outside production"]
    return [f"{leave.owner}: {leave.reason}", f"until {words.moment(leave.expires)}", f"key {leave.public_key}"]


def facts(history: History, result: Result) -> list[Fact]:
    drill, target, opened = history.drill, history.target, history.opened
    reach = dict.fromkeys(_reach(fault, target) for stage in drill.stages for fault in stage.faults)
    limits = _settings(target.limits.model_dump(mode="json", exclude_defaults=True))
    settings = [f"{name} = {as_text(value)}" for name, value in drill.target_settings.items()]
    versions = [f"Drillyard {opened.version}", f"drill {drill.digest[:12]}"]
    before = {"Target": [f"{drill.target_name} ({target.environment})", *settings], "Load": [_load(history)]}
    after = {
        "Blast radius": [*reach, f"the target's limits: {limits or 'none declared'}"],
        "Steady state": list(map(str, drill.steady_state)),
        "Stop when": list(map(str, drill.stop_when)) or ["no condition"],
        "Authorization": _authorization(history),
        "Interruptions": result.interruptions or ["Drillyard itself was not interrupted"],
        "Versions": [", ".join([*versions, f"target {target.digest[:12]}"] if opened.target else versions)],
        "Labels": [f"{key} = {value}" for key, value in opened.labels.items()],
        "Seed": [str(opened.seed)],
        "Run": [opened.run_id, f"{words.moment(result.started)} to {words.moment(result.ended)}"],
        "Evidence head": [result.evidence_head] if result.evidence_head else [],
    }
    return [
        *(Fact(label=label, lines=lines) for label, lines in before.items()),
        *(_stage(history, position, stage) for position, stage in enumerate(drill.stages)),
        *(Fact(label=label, lines=lines) for label, lines in after.items() if lines),
    ]


def tried(history: History) -> list[str]:
    """Only faults that are shown to have hit count as tried."""
    found = [
        f"{fault}, in stage {history.drill.stages[attempt.stage].name}"
        for attempt in history.attempts
        for fault, hits in zip(history.drill.stages[attempt.stage].faults, attempt.hits, strict=True)
        if hits
    ]
    return list(dict.fromkeys(found))


def rerun(history: History, seed: int | None) -> str:
    """A run begun by a schedule or from Python has no command line, and DRILL stands for its file."""
    arguments = history.opened.command or ["run", "DRILL"]
    return shlex.join(["drillyard", *arguments, *([] if seed is None else ["--seed", str(seed)])])
