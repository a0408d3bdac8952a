"""Jobs that send one idempotency key between them. The upstream then carries out only the first of their writes."""

from collections import defaultdict
from collections.abc import Iterator

from drillyard.judge.checkers.statements import Caveat, Doubt
from drillyard.judge.history.calls import Calls, Operation
from drillyard.records.evidence import Call


def statements(calls: dict[str | None, Calls]) -> Iterator[Doubt | Caveat]:
    alike: defaultdict[tuple[Operation, str, str | None], dict[str, Call]] = defaultdict(dict)
    for job, made in calls.items():
        for operation, call in made:
            if job and call.write and call.key and call.outcome == "accepted" and not operation.runs_a_queue:
                alike[operation, call.key, call.resource].setdefault(job, call)
    for (operation, _, _), by_job in alike.items():
        first, *others = by_job.values()
        if any(it.names_job or it.content != first.content for it in others):
            yield Doubt(
                f"{operation} may have been lost: different jobs sent different values under one idempotency key, "
                "and nothing shows that the upstream made more than the first; make the key from the job's own id"
            )
        elif others:
            yield Caveat(
                f"every job repeated one {operation} under one idempotency key, so no fault met its first try "
                "(put {job_id} in the job's arguments, to give each job work of its own)"
            )
