"""Why an exploration could not begin, and what it leaves out."""

from drillyard.explore.clean import Clean
from drillyard.explore.learning import MOST_SITES
from drillyard.judge.checkers.completion import ONLY_WATCHED
from drillyard.judge.history.run import History
from drillyard.judge.wording import counted, listed
from drillyard.records.result import Result
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.target import Target


def watching_problem(result: Result) -> str:
    """Why the drill that watched the system gives nothing to go on, or an empty text."""
    if result.findings:
        return f"the system goes wrong even with no fault, so no case was tried: {result.reason}"
    if result.verdict == "refused":
        return result.reason
    return next((doubt for doubt in result.doubts if doubt != ONLY_WATCHED), "")


def why_no_call(history: History) -> str:
    if unread := [name for name, traffic in history.traffic.items() if traffic.unread]:
        return f"there is nothing to explore, because the traffic on link {listed(unread)} cannot be read"
    return (
        "no call of a job crossed any link, so there is nothing to explore: "
        "check that your system connects to each link's `listen` address"
    )


def never_explored(clean: Clean, target: Target) -> list[str]:
    opaque = [name for name, link in target.links.items() if not PROTOCOLS[link.protocol].reads_messages]
    killed = {site.process for site in clean.sites if site.write and site.process}
    gaps = []
    if (left_out := len(clean.sites) - MOST_SITES) > 0:
        gaps.append(f"the {counted(left_out, 'call')} with the lowest risk, because there were too many to try")
    if opaque:
        gaps.append(f"calls on link {listed(opaque)}, because Drillyard sees only raw bytes there")
    if target.job and target.job.command and not target.job.command.rerun:
        gaps.append("crashes of the job: if something runs it again after a crash, say so with `rerun` or --rerun")
    elif not killed:
        gaps.append("process crashes, because none of the target's `processes` was seen making a write")
    return [*gaps, "calls that no job made while explore watched, and most combinations of faults"]
