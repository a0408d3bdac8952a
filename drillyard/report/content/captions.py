"""The explanations and tables that the HTML and the Markdown report share."""

from drillyard.evidence import members
from drillyard.records.result import Result
from drillyard.report import words
from drillyard.report.content.document import Case, Report
from drillyard.report.content.states import StateMap
from drillyard.report.labels import MEASURES
from drillyard.report.tables import Cell, Table

PHASES = (
    "The baseline is the phase without faults. Success is the share of jobs that succeeded within their deadline, and "
    "p50, p95 and p99 are percentiles of how long jobs took. A range shows where the true value plausibly lies. "
    "Recovery time counts from the end of the stage. A hit is one time that a fault acted."
)
MATRIX = [
    *(
        f"“{it.heading}” passes if {it.passes_when}." + ("" if it.affects_verdict else " It never fails the run.")
        for it in MEASURES.values()
    ),
    "“not tested” means that the drill or target declares nothing to test it with, or that the run ended too early.",
]
NO_TIMELINE = "There is no timeline, because the run did not reach its baseline."
NO_JOBS = "No job was sent."

_EFFECT_COUNTS = {
    "duplicates": "with a duplicate effect",
    "omissions": "with none of the required effects",
    "partial": "with incomplete or unexpected effects",
    "unverifiable": "that could not be matched to ledger rows",
    "disposed": "that the system itself marked as postponed or undone",
}
_STATE_SOURCES = {
    "steps": "Each box is a step from the system's own log of steps.",
    "effects": "No log of steps was read, so the boxes are the target's effects, in the order of the target file.",
}


def no_findings(result: Result) -> str:
    if result.verdict == "pass":
        return "None: this run found no harm."
    return "None: this run proved no harm. It has not passed either, and the top of this report says why."


def effects(case: Case, result: Result) -> str:
    if "duplicates" not in result.measures:
        text = "This run did not test effects, the things that a job must cause exactly once, such as a payment."
    elif result.effects.horizon is None:
        text = "The run did not reach its final reading of the ledgers, where the system records each job's effects."
    else:
        counts = {label: result.effects.counts.get(kind, 0) for kind, label in _EFFECT_COUNTS.items()}
        found = ", ".join(f"{words.count(number, 'job')} {label}" for label, number in counts.items() if number)
        basis = (
            f"Drillyard read the ledgers, where the system records each job's effects, "
            f"{words.seconds(result.effects.horizon)} after the load ended."
            if case.has_ledgers
            else "Drillyard judged each job's effects by its calls, and by what they were answered."
        )
        text = f"{basis} It found {found or 'no job with wrong or incomplete effects'}."
    if case.stories:
        text += " Times below count from the job's scheduled start. A line has no time if none was recorded."
    if case.offenders > len(case.stories):
        text += (
            f" Only the first {len(case.stories)} of these jobs are shown."
            f" For any other, run: drillyard show {case.run_id} --job ID"
        )
    return text


def states(state_map: StateMap) -> str:
    return (
        f"{_STATE_SOURCES[state_map.drawn_from]} The number on an arrow is how many jobs took that path. "
        "Beside a box are the jobs that got no further, by how they ended."
    )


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
    return Table(["state", "jobs that reached it", "went on to", "got no further"], rows)


def coverage(report: Report) -> list[tuple[str, list[str]]]:
    """What the run did and did not test, under headings."""
    results = [report.result, *members.drills(report.result)]
    group = report.result.kind != "drill"
    tried = [f"{case.name}: {line}" if group else line for case in report.cases for line in case.tried]
    found = [
        ("Faults that hit", tried or ["none: the evidence does not show that any fault acted on the system"]),
        ("Not checked", [line for result in results for line in result.not_checked]),
        ("Warnings", [line for result in results for line in result.warnings]),
    ]
    return [(label, list(dict.fromkeys(lines))) for label, lines in found if lines]
