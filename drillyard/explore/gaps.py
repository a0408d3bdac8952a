"""Why an exploration could not begin, and what it leaves out."""

from dataclasses import replace

from drillyard.explore.clean import Clean
from drillyard.explore.learning import MOST_SITES
from drillyard.explore.members import Conclusion
from drillyard.explore.sites import PLACES_OF_A_WRITE
from drillyard.judge.checkers.interception import unreadable_links
from drillyard.judge.history.run import History
from drillyard.judge.wording import counted, listed
from drillyard.records.result import ONLY_WATCHED, Coverage, Result
from drillyard.spec.target import Target


def watching_problem(result: Result) -> str:
    """Why the drill that watched the system gives nothing to go on, or an empty text."""
    if result.findings:
        return f"the system goes wrong even with no fault, so no case was tried: {result.reason}"
    if result.verdict == "refused":
        return result.reason
    return next((doubt for doubt in result.doubts if doubt != ONLY_WATCHED), "")


def why_no_call(history: History) -> str:
    if unread := unreadable_links(history):
        name, why = next(iter(unread.items()))
        return f"there is nothing to explore, because the calls on link {name} cannot be read: {why}"
    if history.target.intercept:
        return (
            "there is nothing to explore, because no job made a call over the network. If the program skips work "
            "that it has done before, put {job_id} in its arguments, so that each run has work of its own"
        )
    return (
        "no call of a job crossed any link, so there is nothing to explore: "
        "check that your system connects to each link's `listen` address"
    )


def never_explored(clean: Clean, target: Target, new_links: list[str]) -> list[str]:
    killed = {site.process for site in clean.sites if site.write and site.process}
    gaps = []
    if (left_out := len(clean.sites) - MOST_SITES) > 0:
        gaps.append(f"the {counted(left_out, 'call')} with the lowest risk, because there were too many to try")
    gaps += [
        f"each job's calls of {site.operation} after the first {PLACES_OF_A_WRITE}"
        for site in clean.sites
        if site.leaves_the_system and site.place == PLACES_OF_A_WRITE < clean.counts[site.entry][site.operation]
    ]
    gaps += [f"the calls on link {name}, because {why}" for name, why in clean.unreadable.items()]
    gaps += [f"faults on link {name}, which jobs reach only now and then: add it to the target" for name in new_links]
    if target.job and target.job.command and not target.job.command.rerun:
        gaps.append("crashes of the job: if something runs it again after a crash, say so with `rerun` or --rerun")
    elif not killed:
        gaps.append("process crashes, because none of the target's `processes` was seen making a write")
    if any(site.use for site in clean.sites):
        gaps.append("a model that asks for a tool a second time by itself: drill that with `does: repeat_call`")
    return [*gaps, "calls that no job made while explore watched, and most combinations of faults"]


def with_blind_spots(conclusion: Conclusion, clean: Clean, target: Target) -> Conclusion:
    """With no ledger, harm on a link that cannot be read would go unseen, so the verdict line names such links."""
    if target.ledgers:
        return conclusion
    unread = [
        Coverage(case=f"every call on link {name}", outcome="not_covered", note=why)
        for name, why in clean.unreadable.items()
    ]
    blind = [f"the calls on link {listed(list(clean.unreadable))} could not be read"] * bool(unread)
    blind += ["proxy variables may have missed some connections"] * clean.by_proxy_variables
    blind += ["no job made a write"] * (not any(it.write and not it.operation.runs_a_queue for it in clean.sites))
    if queues := list(dict.fromkeys(it.operation.link for it in clean.sites if it.operation.runs_a_queue)):
        blind.append(f"link {listed(queues)} carries a queue, so only what its consumers did elsewhere was checked")
    summary = conclusion.summary + (f" (but {listed(blind)})" if blind else "")
    return replace(conclusion, summary=summary, coverage=conclusion.coverage + unread)
