"""The report's account of what was run: the load, the faults, what they could reach, and the versions."""

import shlex
from typing import assert_never

from drillyard.judge.history.run import History
from drillyard.judge.history.series import Attempt
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.report.labels import STAGE_ENDINGS
from drillyard.spec.drill import Stage
from drillyard.spec.faults import DeclaredFault, Fault, LinkFault, ProcessFault
from drillyard.spec.model import Model
from drillyard.spec.target import Target
from drillyard.spec.templates import as_text
from drillyard.spec.units import format_duration, format_share

BOUNDARY = (
    "This report shows what happened with these faults, at this load, in this run. It is not a guarantee of uptime. It "
    "says nothing about other faults, the same faults at other moments, heavier load or later versions of the system."
)


class Fact(Model):
    label: str
    lines: list[str]


def _settings(values: dict[str, object]) -> str:
    def shown(value: object) -> str:
        return f"({_settings(value)})" if isinstance(value, dict) else words.truncate(str(value))

    return ", ".join(f"{name}: {shown(value)}" for name, value in values.items())


def _fault(fault: Fault) -> str:
    return f"{fault} with {_settings(fault.settings)}" if fault.settings else str(fault)


def _traffic_reached(fault: LinkFault) -> str:
    share = "all" if fault.share == 1 else format_share(fault.share)
    own = fault.goes_by_job or (fault.match is not None and fault.match.jobs == "own")
    traffic = "this run's own traffic" if own else "the matching traffic" if fault.match else "the traffic"
    tenant = f" of tenant {fault.tenant}" if fault.tenant else ""
    limit = f", at most {words.count(fault.max_hits, 'time')}" if fault.max_hits else ""
    return f"{share} of {traffic}{tenant} on link {fault.link}{limit}"


def _reach(fault: Fault, target: Target) -> str:
    match fault:
        case LinkFault():
            return _traffic_reached(fault)
        case ProcessFault() if target.is_job_process(fault.process):
            return "the processes of this run's own jobs"
        case ProcessFault() if fault.process in target.processes and target.processes[fault.process].pods:
            return (
                f"at most {words.count(fault.blast_radius.replicas_down, 'pod')} of process {fault.process} at a time"
            )
        case ProcessFault():
            replicas = target.processes[fault.process].replicas if fault.process in target.processes else fault.count
            return f"{fault.replicas_of(replicas)} of {words.count(replicas, 'replica')} of process {fault.process}"
        case DeclaredFault():
            return f"anything that the {fault.kind} {fault.name} changes"
        case _:
            assert_never(fault)


def _attempt(attempt: Attempt, stage: Stage, counted: bool) -> str:
    planned = "" if counted else f" ({words.seconds(stage.duration)} planned)"
    hits = words.count(sum(attempt.hits), "hit")
    if attempt.injected and attempt.lifted:
        course = f"the faults were on for {words.seconds(attempt.lifted.at - attempt.injected.at)}{planned}"
    elif attempt.injected:
        course = f"the faults are still on{planned}"
    else:
        course = "there is no record that the faults were applied"
    text = f"attempt {attempt.number}: {course}, with {hits}"
    if attempt.lifted and attempt.lifted.why != "completed":
        why = [STAGE_ENDINGS[attempt.lifted.why].clause, attempt.lifted.detail]
        text += f"; it ended early because {': '.join(filter(None, why))}"
    return text


def _stage(history: History, position: int, stage: Stage) -> Fact:
    attempts = [
        _attempt(attempt, stage, bool(history.drill.counted))
        for attempt in history.attempts
        if attempt.stage == position
    ]
    lines = [*map(_fault, stage.faults), *(attempts or ["this stage did not run"])]
    return Fact(label=f"Stage {stage.name}", lines=lines)


def _load(history: History) -> str:
    if not (load := history.load):
        return "Drillyard sent no jobs, and only watched the system's own traffic"
    replay, jobs = load.replay, words.count(len(history.jobs.counted()), "job")
    pace = f"replayed from {replay.trace} at {replay.speed:g}× speed" if replay else f"sent at {load.rate:.4g} jobs/s"
    if load.jobs:
        pace = f"sent {load.concurrency or 1} at a time"
    return f"{jobs} {pace}, each with a deadline of {format_duration(load.deadline)}"


def _authorization(history: History) -> list[str]:
    if not (authorization := history.opened.authorization):
        return ["none given" if history.target.environment == "production" else "none needed outside production"]
    return [
        f"signed by {authorization.owner}: {authorization.reason}",
        f"valid until {words.timestamp(authorization.expires)}",
        f"public key {authorization.public_key}",
    ]


def facts(history: History, result: Result) -> list[Fact]:
    drill, target, opened = history.drill, history.target, history.opened
    reach = list(dict.fromkeys(_reach(fault, target) for stage in drill.stages for fault in stage.faults))
    limits = _settings(target.limits.model_dump(mode="json", exclude_defaults=True))
    settings = [f"{name} = {as_text(value)}" for name, value in drill.target_settings.items()]
    versions = [f"Drillyard {opened.version}", f"drill digest {drill.digest[:12]}"]
    before = {
        "Target": [f"{drill.target_name} (environment: {target.environment})", *settings],
        "Load": [_load(history)],
    }
    after = {
        "Faults could reach": reach,
        "Target's limits": [limits or "none declared"],
        "Steady state": list(map(str, drill.steady_state)),
        "Stop conditions": list(map(str, drill.stop_when)) or ["none declared"],
        "Authorization": _authorization(history),
        "Interruptions": result.interruptions or ["Drillyard itself was not interrupted"],
        "Versions": [", ".join([*versions, f"target digest {target.digest[:12]}"] if opened.target else versions)],
        "Labels": [f"{key} = {value}" for key, value in opened.labels.items()],
        "Random seed": [str(opened.seed)],
        "Run": [opened.run_id, f"{words.timestamp(result.started)} to {words.timestamp(result.ended)}"],
        "Evidence hash (head)": [result.evidence_head] if result.evidence_head else [],
    }
    return [
        *(Fact(label=label, lines=lines) for label, lines in before.items()),
        *(_stage(history, position, stage) for position, stage in enumerate(drill.stages)),
        *(Fact(label=label, lines=lines) for label, lines in after.items() if lines),
    ]


def tried(history: History) -> list[str]:
    """The faults that hit at least once."""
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
