"""The sentences and tables that the HTML and the Markdown report share."""

from drillyard.evidence import members
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.report.content.document import Case, Report
from drillyard.report.content.states import StateMap
from drillyard.report.tables import Cell, Table

MATRIX = (
    "Duplicates and omissions come from the declared effects, and state from invariants and partial effects. Recovery "
    "is the return of the steady state. Evidence is whether the system's steps account for every job that acted."
)
_EFFECT_COUNTS = {
    "duplicates": "duplicated",
    "omissions": "omitted",
    "partial": "partial",
    "unverifiable": "unverifiable",
    "disposed": "deferred or compensated by the system",
}


def no_findings(result: Result) -> str:
    return "None." if result.verdict == "pass" else "Nothing is proved wrong, and the run has not passed either."


def effects(case: Case, result: Result) -> str:
    if "duplicates" not in result.measures:
        text = "Effects were not tested."
    elif result.effects.horizon is None:
        text = "Effects were never read to the end."
    else:
        counts = {label: result.effects.counts.get(kind, 0) for kind, label in _EFFECT_COUNTS.items()}
        found = ", ".join(f"{number:,} {label}" for label, number in counts.items() if number)
        text = f"Jobs with wrong or incomplete effects, {words.seconds(result.effects.horizon)} after the load ended: "
        text += f"{found or 'none found'}."
    if case.stories:
        text += " Times count from when the job was due; a line with no time had none in the system's records."
    if case.offenders > len(case.stories):
        text += f" The first {len(case.stories)} are told here, and drillyard show {case.run_id} --job ID tells any."
    return text


def states(state_map: StateMap) -> str:
    legend = "Arrows count the jobs that moved. Beside a state are the jobs that were last seen there."
    if state_map.drawn_from == "steps":
        return f"From the system's own record of steps. {legend}"
    return f"No steps were read, so this is drawn from outcomes and effects, in their declared order. {legend}"


def state_table(state_map: StateMap) -> Table:
    rows = []
    for position, state in enumerate(state_map.states):
        moves = [
            f"{state_map.states[it.target].name} ({it.jobs:,})" for it in state_map.transitions if it.source == position
        ]
        rows.append(
            [
                Cell(state.name),
                Cell(f"{state.jobs:,}", f"{state.repeated:,} more than once" if state.repeated else ""),
                Cell(", ".join(moves) or words.NOTHING),
                Cell(", ".join(f"{it.jobs:,} {it.text}" for it in state.endings) or words.NOTHING),
            ]
        )
    return Table(["state", "jobs", "went on to", "last seen here"], rows)


def limits(report: Report) -> list[tuple[str, list[str]]]:
    results = [report.result, *members.drills(report.result)]
    group = report.result.kind != "drill"
    tried = [f"{case.name}: {line}" if group else line for case in report.cases for line in case.tried]
    found = [
        ("Tried", tried or ["no fault is shown to have hit"]),
        ("Not checked", [line for result in results for line in result.not_checked]),
        ("Warnings", [line for result in results for line in result.warnings]),
    ]
    return [(label, list(dict.fromkeys(lines))) for label, lines in found if lines]
