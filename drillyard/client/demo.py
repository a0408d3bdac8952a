"""The demo: one drill on both profiles of the reference mesh."""

import secrets
from dataclasses import dataclass, replace

from drillyard.client.submissions import Submission
from drillyard.evidence.store import Store
from drillyard.records.result import Result

# Each text follows the profile's name in a sentence.
PROFILES = {
    "procurement-naive": "sends a payment again whenever it gets no reply",
    "procurement": "sends it again too, but under the same idempotency key",
}


@dataclass(frozen=True)
class Orders:
    """The demo's jobs are orders."""

    sent: int = 0
    accepted: int = 0


def submissions(seed: int | None) -> dict[str, Submission]:
    """By profile. Both get the same seed, so that they meet the same load and faults."""
    seed = secrets.randbelow(10**9) if seed is None else seed
    return {profile: replace(Submission.read("demo", profile, []), seed=seed) for profile in PROFILES}


async def count_orders(store: Store, result: Result) -> Orders:
    from drillyard.judge.history.jobs import OK, UNSENT  # Brings NumPy, which starting the demo does not need.

    if not result.findings:
        return Orders()
    jobs = (await store.history(result.run_id)).jobs
    return Orders(int((jobs.outcome != UNSENT).sum()), int(((jobs.outcome == OK) | jobs.accepted).sum()))
